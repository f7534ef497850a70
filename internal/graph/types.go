package graph

import (
	"fmt"
	"reflect"
)

// Types are the key and value types of a topic. Topics are matched by name, so
// this is how two declarations of one name are found to disagree.
type Types struct{ Key, Value reflect.Type }

// TypesOf returns the Types of a Topic[K, V].
func TypesOf[K comparable, V any]() Types { return Types{reflect.TypeFor[K](), reflect.TypeFor[V]()} }

func (t Types) String() string { return fmt.Sprintf("Topic[%v, %v]", t.Key, t.Value) }
