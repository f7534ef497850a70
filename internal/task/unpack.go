package task

import (
	"encoding/binary"
	"errors"
	"fmt"
)

// The ways in which a chunk can be foreign to a task.
var (
	ErrUnknownSender  = errors.New("it comes from a task that this instance does not know of")
	errUnknownChannel = errors.New("it holds records for an operator that the topology no longer has there; go back to the topology that wrote it, and change it through a savepoint")
	errMalformed      = errors.New("it is not a chunk of a Millrace shuffle; let nothing else write to the topic")
)

// HasRecords reports whether a chunk holds anything but watermarks.
func HasRecords(chunk []byte) bool {
	_, n := binary.Uvarint(chunk[min(1, len(chunk)):])
	if n <= 0 || chunk[0] > chunkFormat {
		return true
	}
	for items := chunk[1+n:]; len(items) > 0; {
		head, n := binary.Uvarint(items)
		if kind := head % itemKinds; n <= 0 || kind != itemChannel && kind != itemProgress || head/itemKinds > uint64(len(items)-n) {
			return true
		}
		items = items[n+int(head/itemKinds):]
	}
	return false
}

// An Unpacker hands chunks to one task.
type Unpacker struct {
	*Format

	// Seen has, for each source partition, the offset after its furthest record.
	Seen map[uint32]int64

	// Taken counts the records that have been processed of a chunk that has more.
	// A runtime saves it with its position, and sets it again.
	Taken int

	packet Packet

	// These say where it is in that chunk. rest is nil until it has been opened.
	rest          []byte
	channel, read int
	last          Meta
}

// Unpack processes up to [Task.BatchQuota] records of a chunk in t, and returns how many.
// It must be given the same chunk again until Taken is 0. It is work for [Task.Run].
func (u *Unpacker) Unpack(t *Task, chunk []byte) (records int, err error) {
	p, channels := &u.packet, t.inlets[u.Link].channels
	if p.channels == nil {
		var shapes []Shape
		for _, l := range u.Channels {
			shapes = append(shapes, l.shape)
		}
		p.open(u.Link, 0, shapes)
		u.Seen = map[uint32]int64{}
	}
	if len(chunk) > 0 && chunk[0] > chunkFormat {
		return 0, fmt.Errorf("it has shuffle format %d, and this release knows up to %d; upgrade Millrace, and let nothing else write to the topic", chunk[0], chunkFormat)
	}
	from, n := binary.Uvarint(chunk[min(1, len(chunk)):])
	replaced := u.Unpaired != (from == unpairedSender)
	switch {
	case n <= 0:
		return 0, errMalformed
	case replaced || u.Unpaired:
		from = 0
	case from >= uint64(len(channels[0].senders)):
		return 0, ErrUnknownSender
	}
	p.from = int(from)
	resetProgress := func() {
		for i, l := range channels {
			p.progress[i] = l.senders[from]
		}
	}
	resetProgress()
	if u.rest == nil {
		u.rest, u.channel, u.read, u.last = chunk[1+n:], -1, 0, Meta{}
	}
	err = u.items(t, u.Taken+t.BatchQuota.Size())
	if records, u.Taken = max(u.read-u.Taken, 0), u.read; err != nil || len(u.rest) == 0 {
		u.rest, u.Taken = nil, 0
	}
	if err != nil {
		p.Discard()
		return 0, err
	}
	if replaced {
		resetProgress()
	}
	t.Receive(p)
	return records, nil
}

// items reads on up to the record of some number, or to the end.
func (u *Unpacker) items(t *Task, until int) error {
	p, data := &u.packet, u.rest
	for len(data) > 0 {
		head, n := binary.Uvarint(data)
		if n <= 0 || head/itemKinds > uint64(len(data)-n) {
			return errMalformed
		}
		f, kind := fields{rest: data[n : n+int(head/itemKinds)]}, head%itemKinds
		if kind <= itemTombstone && u.read == until {
			break
		}
		data = data[n+len(f.rest):]
		switch {
		case kind == itemChannel && len(f.rest) == 4:
			u.channel = u.channelOf(binary.BigEndian.Uint32(f.rest))
		case kind == itemChannel:
			return errMalformed
		case kind == itemProgress && u.channel >= 0:
			p.progress[u.channel] = p.progress[u.channel].then([]int64{f.number(), f.number(), f.number()})
		case kind == itemProgress:
		case u.channel < 0:
			return errUnknownChannel
		default:
			if err := u.record(t, &f, u.channel, &u.last, kind == itemTombstone); err != nil {
				return err
			}
		}
		if f.short {
			return errMalformed
		}
	}
	u.rest = data
	u.note(u.last.Origin, u.last.Offset)
	return nil
}

func (u *Unpacker) record(t *Task, f *fields, channel int, m *Meta, deleted bool) error {
	origin, offset := m.Origin, m.Offset
	m.Time += f.number()
	m.Watermark += f.number()
	m.Offset += f.number()
	m.Origin += uint32(f.number())
	if m.Origin != origin || m.Offset < offset {
		u.note(origin, offset)
	}
	m.Deleted, m.Flags, m.Headers = deleted, 0, Headers{}
	headers := f.number()
	if headers < 0 {
		m.Flags, headers = Flags(-headers), f.number()
	}
	if headers > 0 {
		m.Headers = f.headers(headers)
	}
	if f.short {
		return errMalformed
	}
	if u.read++; u.read <= u.Taken {
		return nil // It was processed before a restart.
	}
	p := &u.packet
	if err := u.Channels[channel].decode(&p.channels[channel].Buffer, m, f.rest); err != nil {
		encoded := f.rest
		Report(t, u.Label, fmt.Errorf("it cannot be decoded, as if its type had changed on the way: %w", err), m, func() (string, string) { return "", string(encoded) })
		return nil
	}
	p.added(channel, 1)
	return nil
}

func (u *Unpacker) note(origin uint32, offset int64) {
	if origin != 0 {
		u.Seen[origin] = max(u.Seen[origin], offset+1)
	}
}

func (u *Unpacker) channelOf(id uint32) int {
	for i, l := range u.Channels {
		if l.ID == id {
			return i
		}
	}
	return -1
}
