package kafkatest

import (
	"context"
	"net"
	"sync"
)

// A Line is one instance's network, for kgo.Dialer. To the brokers, an instance
// whose Line is cut has crashed, and one whose Line is frozen has stalled.
type Line struct {
	mu     sync.Mutex
	conns  []net.Conn
	cut    bool
	thawed chan struct{} // nil unless it is frozen
}

// Dial connects through the Line.
func (l *Line) Dial(ctx context.Context, network, address string) (net.Conn, error) {
	conn, err := new(net.Dialer).DialContext(ctx, network, address)
	if err != nil {
		return nil, err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.conns = append(l.conns, conn); l.cut {
		_ = conn.Close()
	}
	return &lineConn{conn, l}, nil
}

// Cut closes every connection, now and later.
func (l *Line) Cut() {
	l.mu.Lock()
	l.cut = true
	for _, conn := range l.conns {
		_ = conn.Close()
	}
	l.mu.Unlock()
	l.Thaw()
}

// Freeze holds back all that is written, until Thaw.
func (l *Line) Freeze() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.thawed = make(chan struct{})
}

// Thaw lets it go.
func (l *Line) Thaw() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.thawed != nil {
		close(l.thawed)
		l.thawed = nil
	}
}

type lineConn struct {
	net.Conn
	line *Line
}

func (c *lineConn) Write(p []byte) (int, error) {
	c.line.mu.Lock()
	thawed := c.line.thawed
	c.line.mu.Unlock()
	if thawed != nil {
		<-thawed
	}
	return c.Conn.Write(p)
}
