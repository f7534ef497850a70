package types

import "reflect"

// MayShare reports whether an a could refer to memory that a v refers to and that
// can be changed in place. It goes by the types of their maps, and of what their
// slices and pointers lead to.
func MayShare(a, v *Type) bool {
	theirs := referenced(v.Go)
	for ref := range reachable(a.Go) {
		for t := range theirs {
			switch ref.Kind() {
			case reflect.Interface, reflect.Func, reflect.Chan, reflect.UnsafePointer:
				return true
			case reflect.Map:
				if t.Kind() == reflect.Map && t.ConvertibleTo(ref) {
					return true
				}
			case reflect.Slice, reflect.Pointer:
				if t.Kind() == ref.Elem().Kind() && t.ConvertibleTo(ref.Elem()) {
					return true
				}
			}
		}
	}
	return false
}

// referenced returns the types of the maps of a t, and of all that lies behind its
// slices and pointers.
func referenced(t reflect.Type) map[reflect.Type]bool {
	all := map[reflect.Type]bool{}
	for ref := range reachable(t) {
		switch ref.Kind() {
		case reflect.Map:
			all[ref] = true
		case reflect.Slice, reflect.Pointer:
			collect(all, ref.Elem())
		}
	}
	return all
}

// reachable returns t and the types that it is made of, at any depth.
func reachable(t reflect.Type) map[reflect.Type]bool {
	all := map[reflect.Type]bool{}
	collect(all, t)
	return all
}

func collect(all map[reflect.Type]bool, t reflect.Type) {
	if all[t] {
		return
	}
	if all[t] = true; isShared(t) {
		return
	}
	for part := range parts(t) {
		collect(all, part)
	}
}
