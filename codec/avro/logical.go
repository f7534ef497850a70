package avro

import (
	"cmp"
	"fmt"
	"math/big"
	"reflect"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/avro"
)

// A leaf is a type with nothing inside it, and what its values mean.
type leaf struct {
	typ, logical     string
	precision, scale int
	name             string // of a fixed
	size             int
}

// connectTypes are the logical types that Kafka Connect and Debezium give by name alone.
var connectTypes = map[string]string{
	"org.apache.kafka.connect.data.Date":      "date",
	"org.apache.kafka.connect.data.Time":      "time-millis",
	"org.apache.kafka.connect.data.Timestamp": "timestamp-millis",
	"org.apache.kafka.connect.data.Decimal":   "decimal",
	"io.debezium.time.Date":                   "date",
	"io.debezium.time.Time":                   "time-millis",
	"io.debezium.time.MicroTime":              "time-micros",
	"io.debezium.time.NanoTime":               timeNanos,
	"io.debezium.time.MicroDuration":          "time-micros",
	"io.debezium.time.NanoDuration":           timeNanos,
	"io.debezium.time.Timestamp":              "timestamp-millis",
	"io.debezium.time.MicroTimestamp":         "timestamp-micros",
	"io.debezium.time.NanoTimestamp":          "timestamp-nanos",
}

// timeNanos is no type of Avro's, so it is read as a plain long, which is a Duration.
const timeNanos = "time-nanos"

// anyPrecision is for a decimal that states none.
const anyPrecision = 1000

// declared returns a node as the library sees it.
func declared(node *avro.SchemaNode) leaf {
	return leaf{node.Type, node.LogicalType, node.Precision, node.Scale, node.Name, node.Size}
}

// leafOf returns a node as its producer meant it.
func leafOf(node *avro.SchemaNode) leaf {
	l := declared(node)
	name, _ := node.Props["connect.name"].(string)
	if l.logical != "" || name == "" || l.typ != "int" && l.typ != "long" && l.typ != "bytes" {
		return l
	}
	if l.logical = cmp.Or(connectTypes[name], name); l.logical == "decimal" {
		parameters, _ := node.Props["connect.parameters"].(map[string]any)
		scale, _ := parameters["scale"].(string)
		var err error
		if l.scale, err = strconv.Atoi(scale); err != nil {
			l.logical = "decimal with no scale"
		}
		l.precision = anyPrecision
	}
	return l
}

// node gives a fixed a name that is the only one in its schema, and matches by an alias.
func (l leaf) node(unique string) avro.SchemaNode {
	node := avro.SchemaNode{Type: l.typ, LogicalType: l.logical, Precision: l.precision, Scale: l.scale, Size: l.size}
	if l.typ == "fixed" {
		node.Name, node.Aliases = unique, []string{unqualified(l.name)}
	}
	return node
}

func (l leaf) String() string { return cmp.Or(l.logical, "a plain "+l.typ) }

// meaning returns what a leaf's values are, whatever their unit, or "" if that
// is not known. A logical type on the wrong type means nothing.
func (l leaf) meaning() string {
	switch l.typ + " " + l.logical {
	case "int date", "long timestamp-millis", "long timestamp-micros", "long timestamp-nanos":
		return "instant"
	case "long local-timestamp-millis", "long local-timestamp-micros", "long local-timestamp-nanos":
		return "local time"
	case "int time-millis", "long time-micros", "long " + timeNanos:
		return "duration"
	case "bytes decimal", "fixed decimal", "bytes big-decimal":
		return "decimal"
	}
	return ""
}

// meaningOf returns the meaning of the leaves that t holds in any unit. Other
// types, such as integers, hold what is beneath the logical type.
func meaningOf(t reflect.Type, writer leaf) string {
	switch kind := t.Kind(); {
	case t == reflect.TypeFor[time.Time]():
		return "instant"
	case t == reflect.TypeFor[time.Duration]():
		return "duration"
	case t == reflect.TypeFor[big.Rat]():
		return "decimal"
	case strings.Contains(writer.logical, "decimal") && (kind == reflect.String || kind == reflect.Float32 || kind == reflect.Float64):
		return "decimal"
	}
	return ""
}

// readAs returns the leaf to decode a writer's values by, in place of the reader's.
func readAs(w, r leaf, at place) (leaf, error) {
	holds := meaningOf(at.typ, w)
	switch {
	case holds != "" && w.meaning() == holds, holds != "" && w.meaning() != "" && w.meaning() == r.meaning():
		return w, nil
	case w.typ == "string" && (holds == "instant" || holds == "decimal" || r.logical == "decimal" && at.typ.Kind() == reflect.String):
		return leaf{typ: "string"}, nil // the text says what it is
	case w.logical == r.logical && (w.logical != "" || holds == "" || holds == "duration"):
		return r, nil
	case w.logical != "" && (r.logical != "" || holds != ""):
		return r, fmt.Errorf("was written as %v and would be read as %v into a %v; set Options.Schema to the producer's, and give the field a type that fits", w, r, at.typ)
	case holds != "" && (r.logical == "" || !at.given && !at.tagged):
		return r, fmt.Errorf("was written as %v, with no unit for a %v; state one in the field's tag, such as timestamp-micros, or as a logicalType in Options.Schema", w, at.typ)
	}
	return r, nil
}
