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
		return nil, fmt.Errorf("%s has keys of type %v, whose copies would be different keys", Place(path), t.Key())
	}
	elem, err := c.compile(t.Elem(), path+"[]")
	if err != nil {
		return nil, err
	}
	if bulk := bulkMap(t); bulk != nil && elem == nil {
		return bulk, nil
	}
	allocate := func(p Ptr) Ptr { return reflect.MakeMapWithSize(t, reflect.NewAt(t, p).Elem().Len()).UnsafePointer() }
	return byReference(t, allocate, func(p, fresh Ptr, seen copies) {
		dst, k, v := reflect.NewAt(t, Ptr(&fresh)).Elem(), reflect.New(t.Key()).Elem(), reflect.New(t.Elem()).Elem()
		for it := reflect.NewAt(t, p).Elem().MapRange(); it.Next(); {
			k.SetIterKey(it)
			v.SetIterValue(it)
			elem.each(v.Addr().UnsafePointer(), 1, 0, seen)
			dst.SetMapIndex(k, v)
		}
	}), nil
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
