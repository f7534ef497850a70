package millrace

import (
	"reflect"
	"slices"

	"github.com/millrace-streams/millrace/internal/op/join"
	"github.com/millrace-streams/millrace/internal/op/table"
	"github.com/millrace-streams/millrace/internal/queryable"
	"github.com/millrace-streams/millrace/internal/task"
	"github.com/millrace-streams/millrace/internal/types"
	"github.com/millrace-streams/millrace/internal/udf"
)

// Pair is the key of a result of [JoinTablesOn]: the columns that two rows share, and
// their own keys. In an outer join, the key of a side that can be missing is an [Optional].
type Pair[C, L, R comparable] struct {
	Key   C `json:"key"`
	Left  L `json:"left"`
	Right R `json:"right"`
}

// JoinTablesOn joins each row of the left table to every row of the right table that has
// the same columns, and keeps the results up to date as rows change and vanish. To join
// on several columns, return a struct. Columns that are or contain an absent [Optional]
// match nothing, as NULL does in SQL.
//
// leftOn and rightOn must give the same answer whenever they are called for a row. A result
// has the later of its rows' timestamps. The writes to a versioned table that are out of
// order are dropped and counted.
func JoinTablesOn[KL, KR, C comparable, L, R, V any](left Table[KL, L], right Table[KR, R], leftOn func(KL, L) C, rightOn func(KR, R) C, join func(on C, l L, r R) V, options ...Option) Table[Pair[C, KL, KR], V] {
	j := innerJoin("JoinTablesOn", types.Of[V](), udf.Of3(join))
	return Table[Pair[C, KL, KR], V]{rel: j.on(left.rel, right.rel, membershipOf(leftOn), membershipOf(rightOn), types.Of[Pair[C, KL, KR]](), options)}
}

// LeftJoinTablesOn is like [JoinTablesOn], but also has a row for each left row with no partner.
func LeftJoinTablesOn[KL, KR, C comparable, L, R, V any](left Table[KL, L], right Table[KR, R], leftOn func(KL, L) C, rightOn func(KR, R) C, join func(on C, l L, r Optional[R]) V, options ...Option) Table[Pair[C, KL, Optional[KR]], V] {
	j := leftJoin("LeftJoinTablesOn", types.Of[V](), leftJoiner(join))
	return Table[Pair[C, KL, Optional[KR]], V]{rel: j.on(left.rel, right.rel, membershipOf(leftOn), membershipOf(rightOn), types.Of[Pair[C, KL, Optional[KR]]](), options)}
}

// RightJoinTablesOn is like [JoinTablesOn], but also has a row for each right row with no partner.
func RightJoinTablesOn[KL, KR, C comparable, L, R, V any](left Table[KL, L], right Table[KR, R], leftOn func(KL, L) C, rightOn func(KR, R) C, join func(on C, l Optional[L], r R) V, options ...Option) Table[Pair[C, Optional[KL], KR], V] {
	j := joining{kind: "RightJoinTablesOn", result: types.Of[V](), join: rightJoiner(join), keepsRight: true}
	return Table[Pair[C, Optional[KL], KR], V]{rel: j.on(left.rel, right.rel, membershipOf(leftOn), membershipOf(rightOn), types.Of[Pair[C, Optional[KL], KR]](), options)}
}

// OuterJoinTablesOn is like [JoinTablesOn], but also has a row for each row of either table
// with no partner.
func OuterJoinTablesOn[KL, KR, C comparable, L, R, V any](left Table[KL, L], right Table[KR, R], leftOn func(KL, L) C, rightOn func(KR, R) C, join func(on C, l Optional[L], r Optional[R]) V, options ...Option) Table[Pair[C, Optional[KL], Optional[KR]], V] {
	j, pair := outerJoin("OuterJoinTablesOn", types.Of[V](), outerJoiner(join)), types.Of[Pair[C, Optional[KL], Optional[KR]]]()
	return Table[Pair[C, Optional[KL], Optional[KR]], V]{rel: j.on(left.rel, right.rel, membershipOf(leftOn), membershipOf(rightOn), pair, options)}
}

// SemiJoinTablesOn returns the rows of the left table that have a partner in the right one,
// by the rules of [JoinTablesOn]. It is SQL's EXISTS.
func SemiJoinTablesOn[KL, KR, C comparable, L, R any](left Table[KL, L], right Table[KR, R], leftOn func(KL, L) C, rightOn func(KR, R) C, options ...Option) Table[KL, L] {
	on := existence{types.Of[C](), udf.Of2(leftOn), udf.Of2(rightOn), types.Of[subscription[KL]]()}
	return Table[KL, L]{rel: on.join(false, left.rel, right.rel, options)}
}

// AntiJoinTablesOn returns the rows of the left table that have no partner in the right one.
// It is SQL's NOT EXISTS.
func AntiJoinTablesOn[KL, KR, C comparable, L, R any](left Table[KL, L], right Table[KR, R], leftOn func(KL, L) C, rightOn func(KR, R) C, options ...Option) Table[KL, L] {
	on := existence{types.Of[C](), udf.Of2(leftOn), udf.Of2(rightOn), types.Of[subscription[KL]]()}
	return Table[KL, L]{rel: on.join(true, left.rel, right.rel, options)}
}

// on adds the join of two tables on columns.
func (j joining) on(left, right relation, leftOn, rightOn membership, pair *types.Type, options []Option) relation {
	s := newStep(left.graph, j.kind, options)
	s.need(leftOn.keyOf != nil, "leftOn")
	s.need(rightOn.keyOf != nil, "rightOn")
	s.need(j.join != nil, "join")
	s.Stateful = true
	name, shape := s.stateName(j.stateName(left, "-join-on-", right)), changesOf(anyKey(pair), j.result)
	results := s.joinResults(name, shape)
	s.serve(results.Schema, queryable.KeyValue)
	lefts, rights := s.members(left, leftOn), s.members(right, rightOn)
	spec := join.EquiJoin{
		Left:    join.EquiSide{Rows: s.storeFor(name+"/left", lefts), ID: left.shape().Key, Outer: j.keepsLeft},
		Right:   join.EquiSide{Rows: s.storeFor(name+"/right", rights), ID: right.shape().Key, Outer: j.keepsRight},
		Columns: anyKey(leftOn.group), Join: j.join, Null: nullTest(leftOn.group.Go),
	}
	leftIn, rightIn := s.connect(lefts), s.connect(rights)
	joined := stored(results)
	joined.flow = s.output(left.flow, shape)
	joined.lineage, joined.storeOwners, s.Replay = name, s.self, table.Replay(joined.view)
	s.Build = func(o *task.Op) {
		onLeft, onRight, view := spec.Build(o, *results, o.Outlet(joined.port))
		*joined.view.In(o.Task) = view
		leftIn.Subscribe(o, onLeft)
		rightIn.Subscribe(o, onRight)
	}
	s.add()
	return joined
}

// An existence is the arguments of a semi or anti join, without their types.
type existence struct {
	columns         *types.Type
	leftOn, rightOn udf.Func2
	subscription    *types.Type
}

// join adds it as a foreign-key join with the table of the columns that the right rows have.
func (e existence) join(anti bool, left, right relation, options []Option) relation {
	kind, infix := "SemiJoinTablesOn", "-semi-join-"
	if anti {
		kind, infix = "AntiJoinTablesOn", "-anti-join-"
	}
	s := newStep(left.graph, kind, options)
	s.need(e.leftOn != nil, "leftOn")
	s.need(e.rightOn != nil, "rightOn")
	name, row, null := s.stateName(left.lineage+infix+right.lineage), left.shape().Value, nullTest(e.columns.Go)
	results := &table.Spec{Schema: s.storeFor(s.ownStore(name), left.flow), NoCache: true}
	s.serve(results.Schema, queryable.KeyValue)
	spec := &join.ForeignJoin{
		Inner: !anti, Anti: anti,
		Join: func(result, _, l, _ types.Ptr) { row.Copy(result, l) },
		ForeignKey: func(columns, k, v types.Ptr) bool {
			e.leftOn(columns, k, v)
			return null == nil || !null(columns)
		},
	}
	joined := s.foreign(name, spec, results, left, e.present(s, name+".columns", right), e.subscription)
	joined.codec = left.codec
	return joined
}

// present returns the table that has a row for the columns of each of t's.
func (e existence) present(s *step, store string, t relation) relation {
	groups := s.helper("GroupBy").groupBy(t, e.columns, types.Bool, func(columns, _, k, v types.Ptr) { e.rightOn(columns, k, v) })
	keeper := s.helper("Exists")
	keeper.Stateful = true
	spec := table.Spec{Schema: schemaOf(keeper, keeper.ownStore(store), e.columns, types.Bool, nil, nil), NoCache: true}
	return keeper.keep(groups, spec, func(o *task.Op, rows table.Table) task.Consumer { return table.Exists(o, spec.Schema, rows) })
}

// nullTest returns what reports whether a value is or contains an absent [Optional], or nil
// if no value of the type can.
func nullTest(t reflect.Type) func(types.Ptr) bool {
	flags := presenceFlags(t, 0)
	if len(flags) == 0 {
		return nil
	}
	return func(v types.Ptr) bool {
		return slices.ContainsFunc(flags, func(offset uintptr) bool { return !*types.As[bool](types.Column{Base: v}.Offset(offset).Base) })
	}
}

// presenceFlags returns the offset of each Optional's Present in a t at an offset.
func presenceFlags(t reflect.Type, offset uintptr) (flags []uintptr) {
	switch t.Kind() {
	case reflect.Struct:
		if isOwn(t, "Optional") {
			flags = append(flags, offset+t.Field(1).Offset)
		}
		for f := range t.Fields() {
			flags = append(flags, presenceFlags(f.Type, offset+f.Offset)...)
		}
	case reflect.Array:
		for i := range t.Len() {
			flags = append(flags, presenceFlags(t.Elem(), offset+uintptr(i)*t.Elem().Size())...)
		}
	}
	return flags
}
