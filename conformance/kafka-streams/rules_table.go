package kafkastreams

import (
	"slices"

	"github.com/millrace-streams/millrace/conformance/internal/scenario"
)

// Kafka Streams deletes results that do not exist: in a foreign-key join, and when
// a row leaves a group whose versioned store had rejected it.
func redundantDeletes(c *comparison) {
	if c.Op != scenario.JoinForeignKey && (c.Op != scenario.GroupBy || !c.Versioned) {
		return
	}
	present, first := map[string]bool{}, scenario.Never
	c.theirs = where(c.theirs, func(r scenario.Record) bool {
		was := present[r.Key]
		present[r.Key] = r.Value.Present
		if !was && !r.Value.Present {
			first = min(first, r.Step)
		}
		return was || r.Value.Present
	})
	// In a versioned store such a delete is a version, which hides older results.
	if step := scenario.FirstDifference(c.theirs, c.ours); c.Op == scenario.GroupBy && step >= first {
		c.end(step)
	}
}

// When one step updates a left row, and either that row again or the right table,
// the answers race, and only the result that the row ends the step with is
// defined. Those of other rows keep their order only within their key.
func foreignKeyRaces(c *comparison) {
	if c.Op != scenario.JoinForeignKey {
		return
	}
	lefts, rights := c.output(c.In[0], scenario.Never), c.output(c.In[1], scenario.Never)
	c.both(func(records []scenario.Record) (settled []scenario.Record) {
		rows := map[string]scenario.Record{}
		for step := range c.Scenario.Inputs {
			results, left, right := during(records, step), during(lefts, step), during(rights, step)
			if len(left) > 0 && len(left)+len(right) > 1 {
				slices.SortStableFunc(results, byKey)
			}
			for i, r := range results {
				own := len(where(left, func(u scenario.Record) bool { return u.Key == r.Key }))
				racing := own > 0 && own+len(right) > 1
				if racing && i+1 < len(results) && results[i+1].Key == r.Key {
					continue
				}
				old := rows[r.Key]
				if rows[r.Key] = r; racing {
					r.Time = 0
				}
				if !racing || old.Value != r.Value {
					settled = append(settled, r)
				}
			}
		}
		return settled
	})
}

// tablesBehind returns the tables whose old values can reach a node.
func (c *comparison) tablesBehind(node int) (tables []int) {
	switch n := c.Scenario.Nodes[node]; n.Op {
	case scenario.FilterTable, scenario.MapTable, scenario.Suppress, scenario.JoinTables, scenario.JoinForeignKey, scenario.GroupBy:
		for _, in := range n.In {
			tables = append(append(tables, in), c.tablesBehind(in)...)
		}
	}
	return tables
}

// With no cache, Kafka Streams gives an aggregate's initial value as the old
// value of a key's first update, as if there had been such a row.
func initialAsOldValue(c *comparison, step int) bool {
	tables := c.tablesBehind(c.node)
	delayed := slices.ContainsFunc(tables, func(t int) bool { return c.Scenario.Nodes[t].Op == scenario.Suppress })
	for _, table := range tables {
		if n := c.Scenario.Nodes[table]; n.Op == scenario.Cogroup || n.Op == scenario.Aggregate && n.Fold != "reduce" {
			seen := map[string]bool{}
			for _, r := range c.output(table, step) {
				if !seen[r.Key] && (r.Step == step || delayed) {
					return true
				}
				seen[r.Key] = true
			}
		}
	}
	return false
}

// When Kafka Streams' suppression merges updates, it passes on the old value of
// the last one, which nothing downstream has seen.
func suppressedOldValue(c *comparison, step int) bool {
	for _, table := range c.tablesBehind(c.node) {
		n := c.Scenario.Nodes[table]
		if n.Op != scenario.Suppress {
			continue
		}
		for _, emitted := range c.output(table, step) {
			if emitted.Step != step && !c.suppressedAgain(table) {
				continue
			}
			ofKey := func(r scenario.Record) bool { return r.Key == emitted.Key }
			if len(where(c.output(n.In[0], step), ofKey)) > len(where(c.output(table, step), ofKey)) {
				return true
			}
		}
	}
	return false
}

// suppressedAgain reports whether another suppression lies between a table and the node.
func (c *comparison) suppressedAgain(table int) bool {
	return slices.ContainsFunc(c.tablesBehind(c.node), func(t int) bool {
		return c.Scenario.Nodes[t].Op == scenario.Suppress && slices.Contains(c.tablesBehind(t), table)
	})
}

// A versioned store of Kafka Streams forgets a delete that has the timestamp of
// the value before it, so an older write that follows becomes the key's newest.
func forgottenDelete(c *comparison, step int) bool {
	tables := c.tablesBehind(c.node)
	if c.Op == scenario.JoinTable || c.Op == scenario.JoinTableGrace {
		tables = append(c.tablesBehind(c.In[1]), c.In[1])
	}
	for _, table := range append(tables, c.node) {
		if !c.Scenario.Nodes[table].Versioned {
			continue
		}
		writes := c.output(table, step)
		for i, del := range writes {
			tied := func(r scenario.Record) bool { return r.Key == del.Key && r.Time == del.Time && r.Value.Present }
			older := func(r scenario.Record) bool { return r.Key == del.Key && r.Time < del.Time }
			if !del.Value.Present && slices.ContainsFunc(writes[:i], tied) && slices.ContainsFunc(writes[i:], older) {
				return true
			}
		}
	}
	return false
}

// When Kafka Streams keeps a join of tables in a versioned store, an update's old
// value is the join's last result, though the store may have taken that as an
// older version or rejected it.
func versionedJoinOldValue(c *comparison, step int) bool {
	for _, table := range c.tablesBehind(c.node) {
		n := c.Scenario.Nodes[table]
		if n.Op != scenario.JoinTables || !n.Versioned {
			continue
		}
		for _, update := range slices.Concat(c.output(n.In[0], step), c.output(n.In[1], step)) {
			again := slices.ContainsFunc(during(c.output(table, step), step), func(r scenario.Record) bool { return r.Key == update.Key })
			if again && update.Time < highest(c.output(table, update.Step)) {
				return true
			}
		}
	}
	return false
}
