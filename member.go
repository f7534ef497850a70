package millrace

import (
	"github.com/millrace-streams/millrace/internal/op/table"
	"github.com/millrace-streams/millrace/internal/task"
	"github.com/millrace-streams/millrace/internal/types"
)

// Member is the key of one of the several rows that belong to a Key. They all stay in
// the task that owns that Key.
type Member[K, ID comparable] struct {
	Key K  `json:"key"`
	ID  ID `json:"id"`
}

// A membership says how the rows of a table get keys that are a [Member].
type membership struct {
	member, group, id *types.Type
	keyOf             table.MemberFunc
}

func membershipOf[K, G comparable, V any](group func(K, V) G) membership {
	m := membership{member: types.Of[Member[G, K]](), group: types.Of[G](), id: types.Of[K]()}
	if group != nil {
		m.keyOf = func(member, k, v types.Ptr) {
			*(*Member[G, K])(member) = Member[G, K]{group(*(*K)(k), *(*V)(v)), *(*K)(k)}
		}
	}
	return m
}

// members returns the changes of t under their keys as members, for s.
func (s *step) members(t relation, m membership) flow {
	regroup := s.helper("Regroup")
	regroup.Rekeys = true
	t.wantOld()
	return regroup.pipe(t.flow, changesOf(anyKey(m.member), t.shape().Value), func(o *task.Op, out *task.Outlet) task.Consumer {
		return table.Members(o, t.shape(), m.keyOf, out)
	}).with(t.codec)
}
