package confluent

import "github.com/millrace-streams/millrace/internal/types"

// Refuse returns the codec for a constructor that has found a mistake. It fails
// its Check and every call, so a topology reports it along with the others.
func Refuse(mistake error) types.Codec { return refused{&failure{mistake.Error(), mistake}} }

type refused struct{ err error }

func (r refused) Check() error                                   { return r.err }
func (r refused) Append(dst []byte, _ types.Ptr) ([]byte, error) { return dst, r.err }
func (r refused) Decode([]byte, types.Ptr) error                 { return r.err }
