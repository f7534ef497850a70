package jsondecode

import (
	"encoding/binary"
	"strings"

	"github.com/millrace-streams/millrace/internal/cell"
)

// A member is what a key of an object stands for.
type member struct {
	field
	index int // of the field
	match match
}

// unwanted is the member of a key that has no field.
var unwanted = new(member)

// A match says how a field's key was spelled. An exact one wins over the others.
type match uint8

const (
	unmatched match = iota
	loose
	exact
)

// A guess is what last came before the value at some place of an object: any comma, the
// key, its colon and any spaces. A producer mostly repeats its keys, wanted or not, in
// one order.
type guess struct {
	member *member
	size   int
	mask   [2]uint64 // has the bits of the text in its first 16 bytes
	text   [maxGuessBytes]byte
}

// These bound the memory of a struct's guesses.
const (
	maxGuesses    = 256
	maxGuessBytes = 64
)

func (g *guess) set(text string, m *member) {
	g.member, g.size = m, copy(g.text[:], text)
	g.mask[0], g.mask[1] = 1<<(8*g.size)-1, 1<<(8*max(g.size-8, 0))-1
}

// isAt reports whether the guess is in text at an index.
func (g *guess) isAt(text string, at int) bool {
	return len(text)-at >= g.size && text[at:at+g.size] == string(g.text[:g.size])
}

// isShortAt is a quicker isAt, which misses long guesses and those near the end.
func (g *guess) isShortAt(text string, at int) bool {
	return g.size <= 16 && at+16 <= len(text) &&
		(wordAt(text, at)^binary.LittleEndian.Uint64(g.text[:]))&g.mask[0]|(wordAt(text, at+8)^binary.LittleEndian.Uint64(g.text[8:]))&g.mask[1] == 0
}

// key moves to the value at a place of the object, and returns its member. If there is
// none, it moves past the object and returns nil.
func (o *object) key(d *Decoder, place int) *member {
	start := d.at
	if place > 0 && !d.next('}') {
		return nil
	}
	key, escaped := d.key()
	if escaped {
		key, _ = unescape(key)
	}
	m := o.find(key, d.options.Saved)
	if d.peek(); d.syntax != nil || place >= maxGuesses || d.at-start > maxGuessBytes {
		return m
	}
	guesses := &d.guesses[o.id]
	if place == len(*guesses) {
		*guesses = append(*guesses, guess{})
	}
	if place < len(*guesses) {
		(*guesses)[place].set(d.text[start:d.at], m)
	}
	return m
}

// find returns the member of a key, as delay_min is that of "Delay Min".
func (o *object) find(key string, onlyCase bool) *member {
	if m, ok := o.byName[key]; ok {
		return m
	}
	var room [64]byte
	candidates := o.byFolded[string(cell.AppendFolded(room[:0], key))]
	if len(candidates) == 1 && !onlyCase {
		return candidates[0]
	}
	alike := unwanted // the one that differs only in case
	for _, m := range candidates {
		if strings.EqualFold(key, m.name) {
			if alike != unwanted {
				return unwanted
			}
			alike = m
		}
	}
	return alike
}
