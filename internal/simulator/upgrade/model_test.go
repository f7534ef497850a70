package upgrade

import (
	"math/rand/v2"
	"slices"
	"time"

	"github.com/millrace-streams/millrace"
)

type (
	record = millrace.Record[string, int64]
	rows   = map[string]int64
)

const perTopic = 40

// inputOf returns all the records of a source, in time order.
func inputOf(seed uint64, n node) (records []record) {
	r := rand.New(rand.NewPCG(seed, uint64(n.id)))
	for i := range perTopic {
		next := record{Key: keyOf(r.Int64N(keys)), Time: time.UnixMilli(1_700_000_000_000 + 2*int64(i)).UTC()}
		if n.kind == read || r.IntN(5) > 0 {
			next.Value = millrace.Some(r.Int64N(100))
		}
		records = append(records, next)
	}
	return records
}

// tableOf returns the rows that some records leave.
func tableOf(records []record) rows {
	table := rows{}
	for _, r := range records {
		if delete(table, r.Key); r.Value.Present {
			table[r.Key] = r.Value.Value
		}
	}
	return table
}

// model returns what each output topic ends with, given all the input.
func (d design) model(seed uint64) map[string]rows {
	streams, tables, outputs := map[int][]record{}, map[int]rows{}, map[string]rows{}
	for _, n := range d {
		switch {
		case n.isSource():
			streams[n.id] = inputOf(seed, n)
			tables[n.id] = tableOf(streams[n.id])
		case n.kind == merge:
			streams[n.id] = slices.Concat(streams[n.inputs[0]], streams[n.inputs[1]])
		case n.kind == window || n.kind == sum:
			tables[n.id] = sums(n.kind, streams[n.inputs[0]])
		case !n.kind.isTable():
			streams[n.id] = transform(n.kind, streams[n.inputs[0]])
		default:
			tables[n.id] = derive(n.kind, tables[n.inputs[0]], tables[n.inputs[len(n.inputs)-1]])
		}
		if n.written {
			outputs[n.output()] = tables[n.id]
		}
	}
	return outputs
}

func transform(k kind, in []record) (out []record) {
	for _, r := range in {
		switch v := r.Value.Value; {
		case k == filter && !keep(r.Key, v):
			continue
		case k == double:
			r.Value.Value = twice(r.Key, v)
		case k == rekey:
			r.Key = keyOf(v)
		}
		out = append(out, r)
	}
	return out
}

func sums(k kind, in []record) rows {
	out := rows{}
	for _, r := range in {
		if k == window {
			r.Key = windowKey(r.Key, r.Time.Truncate(windowSize))
		}
		out[r.Key] += r.Value.Value
	}
	return out
}

func derive(k kind, left, right rows) rows {
	out := rows{}
	get := func(table rows, key string) (v maybe) {
		v.Value, v.Present = table[key]
		return v
	}
	for i := range int64(keys) {
		key := keyOf(i)
		l, r := get(left, key), get(right, key)
		if k == foreignJoin || k == leftForeignJoin {
			r = get(right, keyOf(l.Value))
		}
		switch {
		case k == outerJoin && r.Present:
			out[key] = combine(l, r)
		case !l.Present, k == filterTable && !keep(key, l.Value), (k == innerJoin || k == foreignJoin) && !r.Present:
		case k == mapTable:
			out[key] = twice(key, l.Value)
		case k == groupBy:
			out[keyOf(l.Value)] += l.Value + 1
		case k >= innerJoin:
			out[key] = combine(l, r)
		default:
			out[key] = l.Value
		}
	}
	return out
}
