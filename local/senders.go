package local

import (
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"strconv"
	"unicode/utf8"

	"github.com/millrace-streams/millrace/internal/task"
)

// The limits that keep an Inbox's position, which every checkpoint holds, within reason.
const (
	maxSenders    = 10_000
	maxSenderName = 256
)

// inboxLookBack is how far behind its last Read an Inbox can give a position. That is
// well beyond what a run reads ahead.
const inboxLookBack = 8 * task.BatchSize

// An inboxPosition is written as the bare number of records while it has no senders.
type inboxPosition struct {
	Version int              `json:"inbox"`
	Read    int64            `json:"read"`
	Senders map[string]int64 `json:"senders"` // the last number of each
}

const inboxFormat = 1

func parseInboxPosition(text string) (p inboxPosition, err error) {
	if p.Read, err = strconv.ParseInt(text, 10, 64); err == nil || text == "" {
		return p, nil
	}
	switch err := json.Unmarshal([]byte(text), &p); {
	case err != nil || p.Version < 1:
		return p, fmt.Errorf("the saved position %q is not that of an Inbox; use the source that saved it, or a new state directory", text)
	case p.Version > inboxFormat:
		return p, fmt.Errorf("the saved position of the Inbox has format %d, and this release knows up to %d; upgrade Millrace", p.Version, inboxFormat)
	}
	return p, nil
}

func (p inboxPosition) String() string {
	if len(p.Senders) == 0 {
		return strconv.FormatInt(p.Read, 10)
	}
	text, _ := json.Marshal(p) // It is plain data.
	return string(text)
}

// senders are the numbers that an Inbox has had in one run. A checkpoint needs them as
// of its own offset, which is behind what has been sent.
type senders struct {
	last    map[string]int64 // by name
	settled map[string]int64 // the same, before the spans
	spans   []span           // oldest first
}

// A span is consecutive records of one sender.
type span struct {
	sender     string
	start, end int64 // offsets
	last       int64 // the number of the record before end
}

func newSenders(saved inboxPosition) *senders {
	s := &senders{last: map[string]int64{}, settled: map[string]int64{}}
	maps.Copy(s.last, saved.Senders)
	maps.Copy(s.settled, saved.Senders)
	return s
}

// admit takes n records from a number on, for the queue at an offset. It returns how
// many of the first are repeats, which take no place there.
func (s *senders) admit(sender string, sequence int64, n int, offset int64) (repeated int, _ error) {
	last, known := s.last[sender]
	switch {
	case sender == "" || len(sender) > maxSenderName || !utf8.ValidString(sender):
		return 0, fmt.Errorf("the sender's name %.40q is not 1 to %d bytes of UTF-8; choose another", sender, maxSenderName)
	case sequence < 1 || sequence > math.MaxInt64-int64(n):
		return 0, fmt.Errorf("sender %q has numbered a record %d; count from 1", sender, sequence)
	case sequence > last+1:
		return 0, fmt.Errorf("sender %q goes on at record %d, but the job has had only %d of its records; send again from record %d, which NextFrom also tells", sender, sequence, last, last+1)
	case !known && len(s.last) >= maxSenders:
		return 0, fmt.Errorf("sender %q is one more than the %d that a job remembers; let senders keep their names from one start to the next, and use NextFrom to take up an earlier name", sender, maxSenders)
	}
	repeated = int(min(last+1-sequence, int64(n)))
	if fresh := int64(n - repeated); fresh > 0 {
		s.last[sender], s.spans = last+fresh, append(s.spans, span{sender, offset, offset + fresh, last + fresh})
	}
	return repeated, nil
}

// settle forgets the order of the records before an offset.
func (s *senders) settle(offset int64) {
	for ; len(s.spans) > 0 && s.spans[0].end <= offset; s.spans = s.spans[1:] {
		s.settled[s.spans[0].sender] = s.spans[0].last
	}
}

// at returns the position after the records before an offset.
func (s *senders) at(offset int64) inboxPosition {
	p := inboxPosition{Version: inboxFormat, Read: offset, Senders: maps.Clone(s.settled)}
	for _, span := range s.spans {
		if span.start >= offset {
			break
		}
		p.Senders[span.sender] = span.last - max(span.end-offset, 0)
	}
	return p
}
