package types

import (
	"fmt"
	"maps"
	"reflect"
	"unsafe"
)

func (c cloneCompiler) mapping(t reflect.Type, path string) (deepCopier, error) {
	if key, err := c.compile(t.Key(), path+"[key]"); err != nil {
		return nil, err
	} else if key != nil && !isPointerFree(t.Key()) && t.Key().Kind() != reflect.String {
		return nil, fmt.Errorf("%s has keys of type %v, whose copies would be different keys", place(path), t.Key())
	}
	elem, err := c.compile(t.Elem(), path+"[]")
	if err != nil {
		return nil, err
	}
	if bulk := bulkMap(t); bulk != nil && elem == nil {
		return bulk, nil
	}
	recursive := isRecursive(t)
	return func(p unsafe.Pointer, seen copies) {
		ptr := (*unsafe.Pointer)(p)
		if *ptr == nil {
			return
		}
		ref := reference{typ: t, addr: *ptr}
		if recursive && seen[ref] != nil {
			*ptr = seen[ref]
			return
		}
		src := reflect.NewAt(t, p).Elem()
		dst := reflect.MakeMapWithSize(t, src.Len())
		if recursive {
			seen[ref] = dst.UnsafePointer()
		}
		k, v := reflect.New(t.Key()).Elem(), reflect.New(t.Elem()).Elem()
		for it := src.MapRange(); it.Next(); {
			k.SetIterKey(it)
			v.SetIterValue(it)
			if elem != nil {
				elem(v.Addr().UnsafePointer(), seen)
			}
			dst.SetMapIndex(k, v)
		}
		src.Set(dst)
	}, nil
}

// bulkMap returns a deepCopier that copies a map's table whole, or nil. Only
// maps.Clone can do that, and it needs a static type, so the common layouts
// are spelled out.
func bulkMap(t reflect.Type) deepCopier {
	switch t.Key().Kind() {
	case reflect.String:
		return bulkMapOf[string](t.Elem())
	case reflect.Int:
		return bulkMapOf[int](t.Elem())
	case reflect.Int32:
		return bulkMapOf[int32](t.Elem())
	case reflect.Int64, reflect.Uint64:
		return bulkMapOf[int64](t.Elem())
	}
	return nil
}

func bulkMapOf[K comparable](elem reflect.Type) deepCopier {
	switch elem.Kind() {
	case reflect.String:
		return cloneMap[K, string]
	case reflect.Bool:
		return cloneMap[K, bool]
	case reflect.Int:
		return cloneMap[K, int]
	case reflect.Int64, reflect.Uint64, reflect.Float64:
		return cloneMap[K, int64]
	}
	if elem == reflect.TypeFor[struct{}]() {
		return cloneMap[K, struct{}]
	}
	return nil
}

func cloneMap[K comparable, V any](p unsafe.Pointer, _ copies) {
	m := (*map[K]V)(p)
	*m = maps.Clone(*m)
}
