package queue

import (
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
)

func TestTheChunksOfSendersWhosePartsInterleave(t *testing.T) {
	var log []*kgo.Record
	add := func(value string, sender, generation, part, parts uint64) {
		key := ChunkKey{Sender: sender, Generation: generation, Part: part, Parts: parts}
		log = append(log, &kgo.Record{Offset: int64(len(log)), Key: key.Append(nil), Value: []byte(value)})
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
		var c ChunkReader
		var q Queue
		for next := 0; next < len(log); next++ {
			for q.Push(log[next : next+1]); c.Load(&q); {
				got = append(got, string(c.Chunk))
				if c.Next(); len(got) == restart && len(c.ahead) > 0 {
					next, c, q = int(c.ahead[0].Offset)-1, ChunkReader{}, Queue{}
				}
			}
		}
		if !slices.Equal(got, want) {
			t.Errorf("with a restart after %d, got %q", restart, got)
		}
	}
}

// This key is of format 2. Every later release must read it, so it never changes.
func TestChunkKeysOfVersion2(t *testing.T) {
	want := ChunkKey{Sender: 300, Generation: 7, Part: 1, Parts: 2}
	if got := parseChunkKey([]byte("\x01\xac\x02\x07\x01\x02")); got != want {
		t.Errorf("the chunk's key is %+v, want %+v", got, want)
	}
}
