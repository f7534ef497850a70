package jsondecode

import (
	"reflect"
	"slices"
	"strings"
	"unsafe"

	"github.com/millrace-streams/millrace/internal/cell"
)

// An object decodes a struct.
type object struct {
	id       int // among the plan's types
	typ      reflect.Type
	fields   []field
	byName   map[string]int
	byFolded map[string][]int
}

func (c compiler) object(n *node, t reflect.Type) error {
	o := &object{id: len(c) - 1, typ: t, byName: map[string]int{}, byFolded: map[string][]int{}}
	fields, err := c.fieldsOf(t)
	o.fields = fields
	for i, f := range fields {
		folded := cell.FoldName(f.name)
		o.byName[f.name], o.byFolded[folded] = i, append(o.byFolded[folded], i)
	}
	n.decode, n.hasFields = o.decode, len(fields) > 0
	return err
}

// A doubt is what is wrong with a loose match, unless an exact one follows.
type doubt struct {
	field int
	bad   *misfit
}

func (o *object) decode(d *Decoder, p unsafe.Pointer) *misfit {
	if d.peek() != '{' {
		return d.mismatch(o.typ)
	}
	var few [32]match
	matches := few[:]
	if len(o.fields) > len(few) {
		matches = make([]match, len(o.fields))
	}
	var doubts []doubt
	start, found, keys, useful := d.at, 0, 0, false
	for more := d.enter('}'); more; more = d.next('}') {
		i, how := o.key(d, keys)
		keys++
		if how == unmatched || how < matches[i] {
			d.skip()
			continue
		}
		f := &o.fields[i]
		switch before := matches[i]; {
		case before == unmatched:
			found++
		case before == exact:
			return appearsTwice().within(f.name)
		case how == exact:
			doubts = slices.DeleteFunc(doubts, func(d doubt) bool { return d.field == i })
			reflect.NewAt(f.typ, f.locate(p)).Elem().SetZero()
		default:
			if !slices.ContainsFunc(doubts, func(d doubt) bool { return d.field == i }) {
				doubts = append(doubts, doubt{i, appearsTwice()})
			}
			d.skip()
			continue
		}
		matches[i], d.foreign = how, false
		at, depth, into := d.at, d.depth, unsafe.Add(p, f.offset)
		if f.via != nil {
			into = f.locate(p)
		}
		switch bad := f.node.decode(d, into); {
		case bad == nil, bad.absent() && (f.optional || d.options.Saved):
		case how == exact || d.syntax != nil:
			return bad.within(f.name)
		default:
			doubts = append(doubts, doubt{i, bad})
			d.skipAgain(at, depth)
		}
		useful = useful || !d.foreign || !f.node.isStruct()
	}
	if len(doubts) > 0 {
		return doubts[0].bad.within(o.fields[doubts[0].field].name)
	}
	d.foreign = keys > 0 && !useful
	if found < len(o.fields) && !d.options.Saved && d.syntax == nil {
		return o.missing(matches, p, d.text[start:d.at])
	}
	return nil
}

// missing reports the first field that the struct needs and its object lacks.
func (o *object) missing(matches []match, p unsafe.Pointer, text string) *misfit {
	for i := range o.fields {
		if f := &o.fields[i]; matches[i] == unmatched && !f.optional && f.reachable(p) {
			return lacks(text, " is missing", "add it, give its key in a json tag, make the field a millrace.Optional, or tag it omitzero to read it as zero").within(f.name)
		}
	}
	return nil
}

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
