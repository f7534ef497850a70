package avro

import (
	"encoding/base64"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"strconv"
	"unsafe"

	"github.com/millrace-streams/millrace/internal/types"
)

// A transcoder writes an Avro payload as Connect's JSON converter would. It makes no
// values, and passes over the columns that nothing wants.
type transcoder struct {
	data, out []byte
	items     int // that arrays may yet have, since those of some types take no bytes
	err       error
}

var errUnion = errors.New("a column is a union of several types; leave its field out, or read the topic with avro.New")

func transcode(dst, data []byte, root *column) ([]byte, error) {
	t := transcoder{data: data, out: dst, items: len(data) + 1<<10}
	if t.value(root, true); t.err == nil && len(t.data) > 0 {
		t.err = fmt.Errorf("%d bytes follow the value; check its producer", len(t.data))
	}
	return t.out, t.err
}

// fail ends every loop, so that the callers need not check each step.
func (t *transcoder) fail(err error) {
	if t.data = nil; t.err == nil {
		t.err = err
	}
}

func (t *transcoder) long() int64 {
	n, size := binary.Varint(t.data)
	if size <= 0 {
		t.fail(errDamaged)
		return 0
	}
	t.data = t.data[size:]
	return n
}

// take returns nil if there are not so many bytes.
func (t *transcoder) take(n int64) []byte {
	if n < 0 || n > int64(len(t.data)) {
		t.fail(errDamaged)
		return nil
	}
	taken := t.data[:n]
	t.data = t.data[n:]
	return taken
}

// index reads which of so many branches or symbols a value is.
func (t *transcoder) index(of int) (int, bool) {
	i := t.long()
	if i < 0 || i >= int64(of) {
		t.fail(errDamaged)
	}
	return int(i), t.err == nil
}

func (t *transcoder) write(wanted bool, text string) {
	if wanted {
		t.out = append(t.out, text...)
	}
}

func (t *transcoder) writeString(wanted bool, text []byte) {
	if wanted {
		t.out = types.AppendJSONString(t.out, unsafe.String(unsafe.SliceData(text), len(text)))
	}
}

func (t *transcoder) value(c *column, wanted bool) {
	switch c.typ {
	case "null":
		t.write(wanted, "null")
	case "boolean":
		i := t.take(1)
		if len(i) == 0 || i[0] > 1 {
			t.fail(errDamaged)
			return
		}
		t.write(wanted, strconv.FormatBool(i[0] == 1))
	case "int", "long":
		if n := t.long(); wanted {
			t.out = strconv.AppendInt(t.out, n, 10)
		}
	case "float":
		if b := t.take(4); b != nil && wanted {
			t.writeFloat(float64(math.Float32frombits(binary.LittleEndian.Uint32(b))), 32)
		}
	case "double":
		if b := t.take(8); b != nil && wanted {
			t.writeFloat(math.Float64frombits(binary.LittleEndian.Uint64(b)), 64)
		}
	case "string":
		t.writeString(wanted, t.take(t.long()))
	case "bytes", "fixed":
		size := int64(c.size)
		if c.typ == "bytes" {
			size = t.long()
		}
		if b := t.take(size); wanted {
			t.out = append(base64.StdEncoding.AppendEncode(append(t.out, '"'), b), '"')
		}
	case "enum":
		if i, ok := t.index(len(c.symbols)); ok && wanted {
			t.out = types.AppendJSONString(t.out, c.symbols[i])
		}
	case "union":
		if i, ok := t.index(len(c.parts)); ok && wanted && c.schema.Type == "union" && c.parts[i].typ != "null" {
			t.fail(errUnion)
		} else if ok {
			t.value(c.parts[i], wanted)
		}
	case "array", "map":
		t.collection(c, wanted)
	default:
		t.record(c, wanted)
	}
}

// writeFloat puts NaN and the infinities in quotes, as Java does.
func (t *transcoder) writeFloat(f float64, bits int) {
	switch {
	case math.IsNaN(f):
		t.write(true, `"NaN"`)
	case math.IsInf(f, 1):
		t.write(true, `"Infinity"`)
	case math.IsInf(f, -1):
		t.write(true, `"-Infinity"`)
	default:
		t.out = strconv.AppendFloat(t.out, f, 'f', -1, bits)
	}
}

func (t *transcoder) record(c *column, wanted bool) {
	t.write(wanted, "{")
	for i, field := range c.parts {
		t.write(wanted && i > 0, ",")
		if wanted {
			t.out = append(types.AppendJSONString(t.out, field.schema.Field), ':')
		}
		t.write(wanted && !field.schema.Wanted(), "null")
		t.value(field, wanted && field.schema.Wanted())
	}
	t.write(wanted, "}")
}

func (t *transcoder) collection(c *column, wanted bool) {
	brackets, first := "[]", true
	if c.typ == "map" {
		brackets = "{}"
	}
	t.write(wanted, brackets[:1])
	for count := t.long(); count != 0; count = t.long() {
		if count < 0 {
			count = -count
			t.long() // the block's size in bytes
		}
		if count < 0 || count > int64(t.items) {
			t.fail(errDamaged)
		}
		for t.items -= int(count); count > 0 && t.err == nil; count, first = count-1, false {
			if t.write(wanted && !first, ","); c.typ == "map" {
				t.writeString(wanted, t.take(t.long()))
				t.write(wanted, ":")
			}
			t.value(c.parts[0], wanted)
		}
	}
	t.write(wanted, brackets[1:])
}
