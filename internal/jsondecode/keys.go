package jsondecode

import (
	"strings"

	"github.com/millrace-streams/millrace/internal/cell"
)

// A match says how a field's key was spelled. An exact one wins over the others.
type match uint8

const (
	unmatched match = iota
	loose
	exact
)

// A guess is the key that was last at some place of an object, with its quotes and
// colon. A producer mostly repeats its keys, wanted or not, in one order.
type guess struct {
	field int32
	match match
	size  uint8
	text  [58]byte
}

const maxGuesses = 256

// key moves past the key at a place of the object, and returns its field.
func (o *object) key(d *Decoder, place int) (int, match) {
	d.peek()
	start, guesses := d.at, d.guesses[o.id]
	if place < len(guesses) {
		if g := &guesses[place]; g.size > 0 && int(g.size) <= len(d.text)-start && d.text[start:start+int(g.size)] == string(g.text[:g.size]) {
			d.at += int(g.size)
			return int(g.field), g.match
		}
	} else if place < maxGuesses {
		guesses = append(guesses, guess{})
		d.guesses[o.id] = guesses
	}
	key, escaped := d.key()
	if escaped {
		key, _ = unescape(key)
	}
	i, how := o.find(key, d.options.Saved)
	if place < len(guesses) && d.at-start <= len(guess{}.text) && d.syntax == nil {
		g := &guesses[place]
		g.field, g.match, g.size = int32(i), how, uint8(copy(g.text[:], d.text[start:d.at]))
	}
	return i, how
}

// find returns the field of a key, as delay_min is that of "Delay Min".
func (o *object) find(key string, onlyCase bool) (int, match) {
	if i, ok := o.byName[key]; ok {
		return i, exact
	}
	var room [64]byte
	candidates := o.byFolded[string(cell.AppendFolded(room[:0], key))]
	if len(candidates) == 1 && !onlyCase {
		return candidates[0], loose
	}
	alike, count := 0, 0 // of those that differ only in case
	for _, i := range candidates {
		if strings.EqualFold(key, o.fields[i].name) {
			alike, count = i, count+1
		}
	}
	if count == 1 {
		return alike, loose
	}
	return 0, unmatched
}
