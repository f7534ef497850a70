package main

import "go/types"

// hideFields takes the unexported fields out of the structs of a package and its
// imports. They are no part of the API, and would bring most of the
// implementation into the record. All that shows of them is kept: that there are
// some, and whether they can be compared.
func hideFields(p *types.Package, done map[*types.Package]bool) {
	if done[p] {
		return
	}
	done[p] = true
	for _, imported := range p.Imports() {
		hideFields(imported, done)
	}
	for _, name := range p.Scope().Names() {
		declared, _ := p.Scope().Lookup(name).(*types.TypeName)
		if declared == nil || declared.IsAlias() {
			continue
		}
		if s, ok := declared.Type().Underlying().(*types.Struct); ok {
			declared.Type().(*types.Named).SetUnderlying(visible(p, s))
		}
	}
}

func visible(p *types.Package, s *types.Struct) *types.Struct {
	var fields []*types.Var
	var tags []string
	var hidden types.Type
	for i := range s.NumFields() {
		switch f := s.Field(i); {
		case f.Exported() || f.Embedded():
			fields, tags = append(fields, f), append(tags, s.Tag(i))
		case !types.Comparable(f.Type()):
			hidden = types.NewSlice(types.Typ[types.Int])
		case hidden == nil:
			hidden = types.Typ[types.Int]
		}
	}
	if hidden != nil {
		fields = append(fields, types.NewField(0, p, "_", hidden, false))
	}
	return types.NewStruct(fields, tags)
}
