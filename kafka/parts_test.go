package kafka

import (
	"bytes"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
)

// inParts appends the records of a value of three parts to a log.
func inParts(log []*kgo.Record, key string, value []byte) []*kgo.Record {
	_, header := splitValue(digestOf([]byte(key)), value, len(value)/3+partOverhead, func(key, part []byte) {
		log = append(log, &kgo.Record{Offset: int64(len(log)), Key: key, Value: part, Headers: partHeaders})
	})
	return append(log, &kgo.Record{Offset: int64(len(log)), Key: []byte(key), Value: []byte{}, Headers: []kgo.RecordHeader{header}})
}

func TestAReaderOfPartsMayStopAnywhereAndMissAnyThatWereReplaced(t *testing.T) {
	old, last := bytes.Repeat([]byte("old"), 200), bytes.Repeat([]byte("new"), 200)
	log := inParts(inParts(nil, "key", old), "key", last)
	for compacted := range 1 << 4 {
		for stop := range int64(len(log)) {
			var row []byte
			var a assembler
			read := func(from, to int64) {
				for _, r := range log[from:to] {
					if compacted>>r.Offset&1 == 1 {
						continue
					}
					if value, whole := a.take(r); whole {
						if row = value; !bytes.Equal(row, old) && !bytes.Equal(row, last) {
							t.Fatalf("it made up the row %q", row)
						}
					}
				}
			}
			read(0, stop)
			checkpoint := a.resumeAt(stop)
			a = assembler{}
			read(checkpoint, int64(len(log)))
			if _, broken := a.broken(); broken || !bytes.Equal(row, last) {
				t.Errorf("without the records %04b and with a stop at %d, the row is %q", compacted, stop, row)
			}
		}
	}
}

func TestTheChunksOfSendersWhosePartsInterleave(t *testing.T) {
	var log []*kgo.Record
	add := func(value string, sender, generation, part, parts uint64) {
		key := chunkKey{sender: sender, generation: generation, part: part, parts: parts}
		log = append(log, &kgo.Record{Offset: int64(len(log)), Key: key.append(nil), Value: []byte(value)})
	}
	add("a1", 0, 5, 0, 3)
	add("b1", 1, 5, 0, 2)
	add("a2", 0, 5, 1, 3)
	add("former owner", 0, 4, 0, 1)
	add("b2", 1, 5, 1, 2)
	add("a3", 0, 5, 2, 3)
	add("died", 2, 5, 0, 2)
	add("c1", 2, 6, 0, 2)
	add("c2", 2, 6, 1, 2)
	log = append(log, &kgo.Record{Offset: int64(len(log)), Value: []byte("version 1")})
	want := []string{"a1a2a3", "b1b2", "former owner", "c1c2", "version 1"}

	// The records come one at a time, and it restarts from its position after so many chunks.
	for restart := range want {
		var got []string
		var c chunkReader
		var q queue
		for next := 0; next < len(log); next++ {
			for q.push(log[next : next+1]); c.load(&q); {
				got = append(got, string(c.chunk))
				if c.next(); len(got) == restart && len(c.ahead) > 0 {
					next, c, q = int(c.ahead[0].Offset)-1, chunkReader{}, queue{}
				}
			}
		}
		if !slices.Equal(got, want) {
			t.Errorf("with a restart after %d, got %q", restart, got)
		}
	}
}

// These records are of format 2. Every later release must read them, so they never change.
func TestPartsOfVersion2(t *testing.T) {
	const partKey = "\xffmillrace.part" + "\x2c\x70\xe1\x2b\x7a\x06\x46\xf9\x22\x79\xf4\x27\xc7\xb3\x8e\x73"
	part := []kgo.RecordHeader{{Key: "millrace.part"}}
	var a assembler
	a.take(&kgo.Record{Key: []byte(partKey + "\x00\x00\x00\x00"), Value: []byte("12345"), Headers: part})
	a.take(&kgo.Record{Key: []byte(partKey + "\x00\x00\x00\x01"), Value: []byte("6789"), Headers: part})
	head := &kgo.Record{Key: []byte("key"), Value: []byte{}, Headers: []kgo.RecordHeader{{Key: "millrace.parts", Value: []byte("\xe3\x06\x92\x83")}}}
	if value, whole := a.take(head); !whole || string(value) != "123456789" {
		t.Errorf("the value is %q, %v", value, whole)
	}
	want := chunkKey{lazy: true, sender: 300, generation: 7, part: 1, parts: 2}
	if got := parseChunkKey([]byte("\x01\xac\x02\x07\x01\x02")); got != want {
		t.Errorf("the chunk's key is %+v, want %+v", got, want)
	}
}
