package coding

import (
	"reflect"
	"unicode/utf8"
)

// allUTF8 reports whether the strings that JSON takes from v are UTF-8. A type
// with its own methods answers for itself.
func allUTF8(v reflect.Value) bool {
	switch t := v.Type(); {
	case isOptional(t):
		return !v.Field(1).Bool() || allUTF8(v.Field(0))
	case firstOf(t, jsonMarshaler, textMarshaler) != nil:
		return true
	}
	switch v.Kind() {
	case reflect.String:
		return utf8.ValidString(v.String())
	case reflect.Pointer, reflect.Interface:
		return v.IsNil() || allUTF8(v.Elem())
	case reflect.Slice, reflect.Array, reflect.Map:
		for key, element := range v.Seq2() {
			if !allUTF8(key) || !allUTF8(element) {
				return false
			}
		}
	case reflect.Struct:
		for f, value := range v.Fields() {
			if (f.IsExported() || f.Anonymous) && f.Tag.Get("json") != "-" && !allUTF8(value) {
				return false
			}
		}
	}
	return true
}
