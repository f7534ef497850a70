// Package message lets the engine keep Protobuf messages in state, at any depth
// of a value, without linking Protobuf into programs that have none.
package message

import "reflect"

// These work on non-nil pointers to messages. Package codec/protobuf sets them
// when it is initialized, and they are nil in a program without it.
var (
	Append func(dst []byte, m any) ([]byte, error)
	Decode func(data []byte, into any) error
	Clone  func(m any) any
)

// Is reports whether t is the struct of a generated message. A struct that only
// embeds one has its methods too, but not its state.
func Is(t reflect.Type) bool {
	return t.Kind() == reflect.Struct && t.NumField() > 0 && IsState(t.Field(0).Type)
}

// IsState reports whether t is the field by which a message points to the
// description of its type, which all its values share.
func IsState(t reflect.Type) bool {
	return t.Name() == "MessageState" && t.PkgPath() == "google.golang.org/protobuf/internal/impl"
}
