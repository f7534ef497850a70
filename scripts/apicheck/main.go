// Apicheck is the program behind scripts/api. It is a module of its own so that
// Millrace does not depend on the Go tools. The apidiff command would not do:
// its records hold the paths of source files, and it exits with 0 on a break.
package main

import (
	"archive/zip"
	"bytes"
	"errors"
	"fmt"
	"go/token"
	"go/types"
	"log"
	"os"
	"slices"
	"strings"

	"golang.org/x/exp/apidiff"
	"golang.org/x/tools/go/gcexportdata"
	"golang.org/x/tools/go/packages"
)

func main() {
	log.SetFlags(0)
	actions := map[string]func(string, []*types.Package) error{"record": record, "check": check}
	if len(os.Args) < 4 || actions[os.Args[1]] == nil {
		log.Fatal("usage: apicheck record|check FILE PACKAGE...")
	}
	loaded, err := packages.Load(&packages.Config{Mode: packages.NeedName | packages.NeedTypes}, os.Args[3:]...)
	if err != nil {
		log.Fatal(err)
	}
	if packages.PrintErrors(loaded) > 0 {
		os.Exit(1)
	}
	var current []*types.Package
	done := map[*types.Package]bool{}
	for _, p := range loaded {
		hideFields(p.Types, done)
		current = append(current, p.Types)
	}
	slices.SortFunc(current, func(a, b *types.Package) int { return strings.Compare(a.Path(), b.Path()) })
	if err := actions[os.Args[1]](os.Args[2], current); err != nil {
		log.Fatal(err)
	}
}

// record writes a zip archive with each package's export data, under its path.
func record(file string, current []*types.Package) error {
	var data bytes.Buffer
	archive := zip.NewWriter(&data)
	for _, p := range current {
		w, err := archive.Create(p.Path())
		if err != nil {
			return err
		}
		// An empty FileSet knows no positions, so none are written.
		if err := gcexportdata.Write(w, token.NewFileSet(), p); err != nil {
			return err
		}
	}
	if err := archive.Close(); err != nil {
		return err
	}
	return errors.Join(os.WriteFile(file, data.Bytes(), 0o666), recordDocumented())
}

func check(file string, current []*types.Package) error {
	archive, err := zip.OpenReader(file)
	if err != nil {
		return err
	}
	defer archive.Close()
	isPromised, err := promised()
	if err != nil {
		return err
	}
	var recorded []*types.Package
	for _, entry := range archive.File {
		r, err := entry.Open()
		if err != nil {
			return err
		}
		old, err := gcexportdata.Read(r, token.NewFileSet(), map[string]*types.Package{}, entry.Name)
		if err != nil {
			return fmt.Errorf("%s: %w", entry.Name, err)
		}
		recorded = append(recorded, old)
		if p := find(current, old.Path()); p != nil {
			undoMoves(old, p)
		}
	}
	var breaks []error
	for _, old := range recorded {
		changes := []apidiff.Change{{Message: "removed"}}
		if p := find(current, old.Path()); p != nil {
			changes = append(apidiff.Changes(old, p).Changes, aliasChanges(old, p)...)
		}
		for _, change := range changes {
			switch {
			case change.Compatible:
			case isPromised(change.Message):
				breaks = append(breaks, fmt.Errorf("incompatible: %s: %s", old.Path(), change.Message))
			default:
				fmt.Printf("allowed: %s: %s\n", old.Path(), change.Message)
			}
		}
	}
	return errors.Join(breaks...)
}

func find(all []*types.Package, path string) *types.Package {
	if i := slices.IndexFunc(all, func(p *types.Package) bool { return p.Path() == path }); i >= 0 {
		return all[i]
	}
	return nil
}

// undoMoves gives back to a package each type that has moved to another and left
// an alias behind. Such a move breaks no program, but apidiff would report every
// use of the type, and not compare its fields and methods.
func undoMoves(old, current *types.Package) {
	for _, name := range old.Scope().Names() {
		was, _ := old.Scope().Lookup(name).(*types.TypeName)
		is, _ := current.Scope().Lookup(name).(*types.TypeName)
		if was == nil || is == nil || was.IsAlias() || !is.IsAlias() {
			continue
		}
		if moved, ok := types.Unalias(is.Type()).(*types.Named); ok && moved.Obj().Name() == name {
			*moved.Obj() = *types.NewTypeName(token.NoPos, current, name, moved.Origin())
			*is = *moved.Obj()
		}
	}
}

// aliasChanges looks into aliases of internal types, which apidiff compares only
// by name. It takes any change of their fields or interface methods for a break.
func aliasChanges(old, current *types.Package) (changes []apidiff.Change) {
	for _, name := range old.Scope().Names() {
		was, _ := old.Scope().Lookup(name).(*types.TypeName)
		is := current.Scope().Lookup(name)
		if was == nil || is == nil || !was.Exported() || !was.IsAlias() || !strings.Contains(types.Unalias(was.Type()).String(), "/internal/") {
			continue
		}
		if _, named := types.Unalias(was.Type()).(*types.Named); !named {
			continue
		}
		if a, b := was.Type().Underlying().String(), is.Type().Underlying().String(); a != b {
			changes = append(changes, apidiff.Change{Message: fmt.Sprintf("%s: changed from %s to %s", name, a, b)})
		}
	}
	return changes
}
