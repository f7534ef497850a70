package model

import (
	"cmp"
	"maps"
	"slices"
)

func byTime(a, b Record) int { return cmp.Compare(a.Time, b.Time) }

// Deduplicate keeps a key's record if it is span or more after the one kept before it. With
// keepLast, the last record before the next such one stands in for it.
func Deduplicate(records []Record, span int64, keepLast bool) (kept []Record) {
	for _, same := range byKey(records) {
		slices.SortFunc(same, byTime)
		var start int64
		for i, r := range same {
			if i == 0 || r.Time-start >= span {
				start, kept = r.Time, append(kept, r)
			} else if keepLast {
				kept[len(kept)-1] = r
			}
		}
	}
	return kept
}

// ExpiringSums adds up each key's records since its last silence of ttl, and leaves out the
// keys that are silent at the watermark. A record that is behind counts as at its own.
func ExpiringSums(records []Record, ttl, watermark int64) map[int64]int64 {
	sums := map[int64]int64{}
	for key, same := range byKey(records) {
		for i := range same {
			same[i].Time = max(same[i].Time, same[i].Watermark)
		}
		slices.SortFunc(same, byTime)
		for i, r := range same {
			if i > 0 && r.Time-same[i-1].Time >= ttl {
				sums[key] = 0
			}
			sums[key] += r.Value
		}
		if same[len(same)-1].Time+ttl <= watermark {
			delete(sums, key)
		}
	}
	return sums
}

// Best returns the first n of each group's records in an order, which must have no ties
// that matter.
func Best[G comparable](records []Record, group func(Record) G, n int, order func(a, b Record) int) map[G][]Record {
	best := map[G][]Record{}
	for _, r := range slices.SortedFunc(slices.Values(records), order) {
		if g := group(r); len(best[g]) < n {
			best[g] = append(best[g], r)
		}
	}
	return best
}

// Rows returns a table's rows as records.
func Rows(table map[int64]int64) (rows []Record) {
	for _, key := range slices.Sorted(maps.Keys(table)) {
		rows = append(rows, Record{Key: key, Value: table[key]})
	}
	return rows
}

// JoinOn visits each pair of rows that match, and then with nil for its partner each row
// that is in no pair.
func JoinOn(left, right []Record, match func(l, r Record) bool, visit func(l, r *Record)) {
	for _, l := range left {
		for _, r := range right {
			if match(l, r) {
				visit(&l, &r)
			}
		}
		if !slices.ContainsFunc(right, func(r Record) bool { return match(l, r) }) {
			visit(&l, nil)
		}
	}
	for _, r := range right {
		if !slices.ContainsFunc(left, func(l Record) bool { return match(l, r) }) {
			visit(nil, &r)
		}
	}
}
