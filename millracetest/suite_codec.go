package millracetest

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/millrace-streams/millrace/codec"
)

// A CodecSuite tests that a codec of your own keeps the rules of [codec.Codec].
// Run it with the race detector too.
type CodecSuite[T any] struct {
	Codec codec.Codec[T]

	// Values are at least two that differ. Include the empty and the extreme.
	Values []T

	// Equal compares values. The default is [reflect.DeepEqual].
	Equal func(a, b T) bool

	// Deterministic also requires a value to have the same bytes every time, as a
	// key must, and the value of a store with EmitOnChange.
	Deterministic bool
}

// Run fails the test at the first rule that is broken.
func (c CodecSuite[T]) Run(tb TB) {
	tb.Helper()
	s := newSuite(tb, "codec", c.Equal)
	s.need(c.Codec != nil && len(c.Values) >= 2, "its suite needs a Codec and at least two Values")
	s.succeed(codec.Check(c.Codec), "Check")

	// Everything is encoded before anything is compared, which shows shared memory.
	encoded, copies := make([][]byte, len(c.Values)), make([][]byte, len(c.Values))
	for i, v := range c.Values {
		var err error
		encoded[i], err = c.Codec.Append(nil, v)
		s.succeed(err, fmt.Sprintf("Append of %+v", v))
		copies[i] = bytes.Clone(encoded[i])
	}
	decoded := make([]T, len(c.Values))
	for i, v := range c.Values {
		s.need(bytes.Equal(encoded[i], copies[i]), "a later Append changed the bytes of %+v; Append must not reuse its result", v)
		var err error
		decoded[i], err = c.Codec.Decode(encoded[i])
		s.succeed(err, fmt.Sprintf("Decode of %+v", v))
		s.need(s.equal(decoded[i], v), "%+v came back as %+v", v, decoded[i])
		s.need(bytes.Equal(encoded[i], copies[i]), "Decode changed its input")
		for j := range encoded[i] {
			encoded[i][j] ^= 0xff
		}
		s.need(s.equal(decoded[i], v), "%+v changed with the bytes that it was decoded from; Decode must copy what it keeps", v)
	}
	for i, v := range c.Values {
		s.need(s.equal(decoded[i], v), "a later Decode changed %+v; each result needs memory of its own", v)
		c.appends(s, v, copies[i])
		c.survivesDamage(s, copies[i])
	}
	s.succeed(c.runTogether(s), "concurrent use")
}

func (c CodecSuite[T]) appends(s suite[T], v T, first []byte) {
	s.Helper()
	const prefix = "\xff\x00before"
	for spare := range 16 {
		dirty := bytes.Repeat([]byte{0xa5}, len(prefix)+spare*len(first)/4)
		out, err := c.Codec.Append(append(dirty[:0], prefix...), v)
		s.succeed(err, "Append to other bytes")
		own, kept := bytes.CutPrefix(out, []byte(prefix))
		s.need(kept, "Append did not keep what dst held")
		got, err := c.Codec.Decode(own)
		s.need(err == nil && s.equal(got, v), "appended to other bytes, %+v came back as %+v with the error %v", v, got, err)
		s.need(!c.Deterministic || bytes.Equal(own, first), "%+v is not deterministic: it gave %x and then %x", v, first, own)
	}
}

// survivesDamage allows any value or error, but no panic.
func (c CodecSuite[T]) survivesDamage(s suite[T], data []byte) {
	s.Helper()
	for i := range min(len(data), 256) {
		flipped := bytes.Clone(data)
		flipped[i] ^= 0x81
		for _, damaged := range [][]byte{slices.Clip(data[:i]), flipped} {
			failure := panicOf(func() { _, _ = c.Codec.Decode(damaged) })
			s.need(failure == nil, "Decode of the damaged bytes %.64x panicked, and must return an error: %v", damaged, failure)
		}
	}
}

func (c CodecSuite[T]) runTogether(s suite[T]) error {
	errs := make([]error, 4)
	var group sync.WaitGroup
	for g := range errs {
		group.Go(func() {
			failure := panicOf(func() {
				for i := 0; i < 100 && errs[g] == nil; i++ {
					v := c.Values[(g+i)%len(c.Values)]
					data, appendErr := c.Codec.Append(nil, v)
					got, decodeErr := c.Codec.Decode(data)
					if errs[g] = errors.Join(appendErr, decodeErr); errs[g] == nil && !s.equal(got, v) {
						errs[g] = fmt.Errorf("%+v came back as %+v", v, got)
					}
				}
			})
			if failure != nil {
				errs[g] = fmt.Errorf("panic: %v", failure)
			}
		})
	}
	group.Wait()
	return errors.Join(errs...)
}

func panicOf(f func()) (failure any) {
	defer func() { failure = recover() }()
	f()
	return nil
}
