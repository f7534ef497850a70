package schema

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"strings"
)

// A Refusal says why saved data cannot be read by the program, and what to do.
type Refusal struct {
	Cause string

	// Consent is how the user can say that the change is meant, if that is enough.
	// Conversion is how to convert a store's rows otherwise.
	Consent, Conversion string
}

// Remedy says what to do about a store.
func (r *Refusal) Remedy() string { return cmp.Or(r.Consent, r.Conversion) }

// Or returns Consent as an alternative to follow another remedy, or "".
func (r *Refusal) Or() string {
	if r.Consent == "" {
		return ""
	}
	return "; or, " + r.Consent
}

// A lostField is in a saved layout, and not in the program's.
type lostField struct {
	saved Part
	name  string
	path  string       // that it would have now
	owner reflect.Type // the struct that lacks it
}

// match finds the parts of l in now. It returns them by their paths in l, and the
// outermost fields that are not found.
func (l Layout) match(now Layout) (kept map[string]Part, lost []lostField) {
	kept = map[string]Part{}
	for _, old := range l.Parts {
		parent := l.parent(old.Path)
		at, ok := kept[parent]
		if !ok && old.Path != "" {
			continue
		}
		step := old.Path[len(parent):]
		if part, ok := now.child(at.Path, step); ok {
			kept[old.Path] = part
		} else if name, ok := strings.CutPrefix(step, "."); ok && at.Type == "struct" {
			lost = append(lost, lostField{old, name, at.Path + step, now.structs[at.Path]})
		}
	}
	return kept, lost
}

// parent returns the path of the part that a path is directly inside. It cannot
// just be cut, since a tag may put any character in a field's name.
func (l Layout) parent(path string) (parent string) {
	for _, p := range l.Parts {
		step, ok := strings.CutPrefix(path, p.Path)
		if !ok || step == "" || len(p.Path) <= len(parent) {
			continue
		}
		if p.Type == "struct" && step[0] == '.' || p.Type != "struct" && slices.Contains([]string{"*", "[]", "[key]"}, step) {
			parent = p.Path
		}
	}
	return parent
}

// child returns the part that reads what was saved one step inside a path.
func (l Layout) child(path, step string) (Part, bool) {
	if part, ok := l.Part(path + step); ok {
		return part, true
	}
	for _, part := range l.Parts {
		if slices.Contains(l.aliases[part.Path], strings.TrimPrefix(step, ".")) && l.parent(part.Path) == path {
			return part, true
		}
	}
	return Part{}, false
}

// reads reports whether l would take up a value that was saved at a path.
func (l Layout) reads(path string) bool {
	if strings.Contains(strings.ToLower(l.Format), JSON) { // whose names match in any case
		return slices.ContainsFunc(l.Parts, func(p Part) bool { return strings.EqualFold(p.Path, path) })
	}
	parent := l.parent(path)
	_, ok := l.child(parent, path[len(parent):])
	return ok
}

// AllowDrop records that the named fields, which a struct no longer has, may go.
func (c *Catalog) AllowDrop(owner reflect.Type, names []string) {
	if c.droppable == nil {
		c.droppable = map[reflect.Type][]string{}
	}
	c.droppable[owner] = append(c.droppable[owner], names...)
}

// Check says why what was saved as old cannot be read whole as now, or returns nil.
func (c *Catalog) Check(old, now Store) *Refusal {
	if refusal := old.keyRefusal(now); refusal != nil {
		return refusal
	}
	return c.checkValue(old, now.Value)
}

func (s Store) keyRefusal(now Store) *Refusal {
	if refusal := s.Key.keyRefusal(now.Key, "key"); refusal != nil || now.Entry.Format == "" {
		return refusal
	}
	return s.Entry.keyRefusal(now.Entry, "entries' key")
}

func (c *Catalog) checkValue(old Store, now Layout) *Refusal {
	if saved := old.Value.Aggregators; saved != now.Aggregators {
		// Even one that is only added would lack the records so far.
		return &Refusal{
			Cause:      fmt.Sprintf("it was saved with the aggregators (%s) and now has (%s)", cmp.Or(saved, "none"), cmp.Or(now.Aggregators, "none")),
			Conversion: "change them back, or give the store a new name and set DropUnclaimedState",
		}
	}
	if why := old.Value.Misfit(now); why != "" {
		return &Refusal{Cause: why, Conversion: "change it back, or give the store a Codec from codec.Migrate"}
	}
	var causes, remedies []string
	_, lost := old.Value.match(now)
	for _, f := range lost {
		if !slices.Contains(c.droppable[f.owner], f.name) {
			causes = append(causes, f.saved.name("value")+" is gone, so its saved values would be lost")
			remedies = append(remedies, now.remedyFor(f))
		}
	}
	for _, path := range old.Dropped {
		if now.reads(path) {
			causes = append(causes, Part{Path: path}.name("value")+" was dropped and is back, so its old values would come back too")
			remedies = append(remedies, "keep the new field under a name that it has not had, with "+now.tag("NewName"))
		}
	}
	if causes == nil {
		return nil
	}
	return &Refusal{Cause: strings.Join(causes, ", and "), Consent: strings.Join(slices.Compact(remedies), "; ")}
}

func (l Layout) remedyFor(f lostField) string {
	drop := fmt.Sprintf("call millrace.DropFields[%v](topology, %q)", f.owner, f.name)
	if l.guessed {
		return fmt.Sprintf("if %s may go, or the codec reads it into another field, %s", f.name, drop)
	}
	return fmt.Sprintf("if %s is renamed, give its new field %s, and if it may go, %s", f.name, l.tag(f.name), drop)
}

// tag words how a field is kept under a name that is not its own.
func (l Layout) tag(name string) string {
	for _, tag := range []string{CBOR, JSON, "avro"} {
		if !l.guessed && strings.Contains(strings.ToLower(l.Format), tag) {
			return fmt.Sprintf("the tag `%s:%q`", tag, name)
		}
	}
	return "another name in Go"
}

// Following returns the record of stores whose saved rows stay as they are. It
// remembers the fields that those rows may have beyond the stores' layouts.
func Following(saved, stores []Store) []Store {
	stores = slices.Clone(stores)
	for i, now := range stores {
		if old, ok := Find(saved, now.Name); ok {
			stores[i] = now.following(old)
		}
	}
	return stores
}

func (s Store) following(old Store) Store {
	kept, lost := old.Value.match(s.Value)
	s.Dropped = slices.DeleteFunc(slices.Clone(old.Dropped), s.Value.reads)
	for _, f := range lost {
		s.Dropped = append(s.Dropped, f.path)
	}
	// A field that is read through an alias goes on needing it.
	for _, part := range old.Value.Parts {
		_, read := kept[part.Path]
		if _, named := s.Value.Part(part.Path); read && !named {
			s.Value.Parts = append(slices.Clip(s.Value.Parts), part)
		}
	}
	return s
}
