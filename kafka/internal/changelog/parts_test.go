package changelog

import (
	"bytes"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
)

// inParts appends the records of a value of three parts to a log.
func inParts(log []*kgo.Record, key string, value []byte) []*kgo.Record {
	_, header := SplitValue(DigestOf([]byte(key)), value, len(value)/3+partOverhead, func(key, part []byte) {
		log = append(log, &kgo.Record{Offset: int64(len(log)), Key: key, Value: part, Headers: PartHeaders})
	})
	return append(log, &kgo.Record{Offset: int64(len(log)), Key: []byte(key), Value: []byte{}, Headers: []kgo.RecordHeader{header}})
}

func TestAReaderOfPartsMayStopAnywhereAndMissAnyThatWereReplaced(t *testing.T) {
	old, last := bytes.Repeat([]byte("old"), 200), bytes.Repeat([]byte("new"), 200)
	log := inParts(inParts(nil, "key", old), "key", last)
	for compacted := range 1 << 4 {
		for stop := range int64(len(log)) {
			var row []byte
			var a Assembler
			read := func(from, to int64) {
				for _, r := range log[from:to] {
					if compacted>>r.Offset&1 == 1 {
						continue
					}
					if value, whole := a.Take(r); whole {
						if row = value; !bytes.Equal(row, old) && !bytes.Equal(row, last) {
							t.Fatalf("it made up the row %q", row)
						}
					}
				}
			}
			read(0, stop)
			checkpoint := a.ResumeAt(stop)
			a = Assembler{}
			read(checkpoint, int64(len(log)))
			if _, broken := a.Broken(); broken || !bytes.Equal(row, last) {
				t.Errorf("without the records %04b and with a stop at %d, the row is %q", compacted, stop, row)
			}
		}
	}
}

// These records are of format 2. Every later release must read them, so they never change.
func TestPartsOfVersion2(t *testing.T) {
	const partKey = "\xffmillrace.part" + "\x2c\x70\xe1\x2b\x7a\x06\x46\xf9\x22\x79\xf4\x27\xc7\xb3\x8e\x73"
	part := []kgo.RecordHeader{{Key: "millrace.part"}}
	var a Assembler
	a.Take(&kgo.Record{Key: []byte(partKey + "\x00\x00\x00\x00"), Value: []byte("12345"), Headers: part})
	a.Take(&kgo.Record{Key: []byte(partKey + "\x00\x00\x00\x01"), Value: []byte("6789"), Headers: part})
	head := &kgo.Record{Key: []byte("key"), Value: []byte{}, Headers: []kgo.RecordHeader{{Key: "millrace.parts", Value: []byte("\xe3\x06\x92\x83")}}}
	if value, whole := a.Take(head); !whole || string(value) != "123456789" {
		t.Errorf("the value is %q, %v", value, whole)
	}
}
