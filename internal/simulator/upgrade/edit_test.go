package upgrade

import (
	"math/rand/v2"
	"slices"
)

// A scenario is a topology, and what it is changed to half-way through its input.
type scenario struct {
	seed          uint64
	before, after design
	edits         []string

	// mustResume says that the edit can be made right, so that a refusal is a fault.
	mustResume bool

	// drops says that the edit removes state, and that the user consents.
	drops bool
}

// An editor changes a design at random.
type editor struct {
	*rand.Rand
	design
	lastID int
}

// An edit reports whether it could be made, and whether a job must then resume.
type edit struct {
	name  string
	apply func(*editor) (made, resumes bool)
}

const removal = "remove an operator"

var edits = []edit{
	{"add an operator", (*editor).add},
	{"add an operator on tables", (*editor).addOnTables},
	{"add an operator on tables", (*editor).addOnTables},
	{"add an output", (*editor).write},
	{"insert an operator", (*editor).insert},
	{"merge another input in", (*editor).mergeIn},
	{removal, (*editor).remove},
	{"bypass an operator", (*editor).bypass},
	{"swap two inputs", (*editor).swap},
	{"reorder the calls", (*editor).reorder},
	{"change a field", (*editor).retype},
}

func newScenario(seed uint64) scenario {
	e := &editor{Rand: rand.New(rand.NewPCG(seed, 0))}
	for size := 4 + e.IntN(7); len(e.design) < size || !slices.ContainsFunc(e.design, func(n node) bool { return n.written }); {
		e.try(edits[0])
	}
	s := scenario{seed: seed, before: e.clone(), mustResume: true}
	for wanted := 1 + e.IntN(3)/2; len(s.edits) < wanted; {
		next := edits[e.IntN(len(edits))]
		if made, resumes := e.try(next); made {
			s.edits, s.mustResume = append(s.edits, next.name), s.mustResume && resumes
		}
	}
	// The consent would also cover state that a second edit replaces.
	s.drops = slices.Equal(s.edits, []string{removal})
	s.after, s.mustResume = e.design, s.mustResume && (len(s.edits) == 1 || !slices.Contains(s.edits, removal))
	return s
}

func (e *editor) clone() design {
	d := slices.Clone(e.design)
	for i := range d {
		d[i].inputs = slices.Clone(d[i].inputs)
	}
	return d
}

// try undoes an edit whose topology has a mistake, such as two stores of one name.
func (e *editor) try(change edit) (made, resumes bool) {
	before := e.clone()
	if made, resumes = change.apply(e); !made || e.build("").Validate() != nil {
		e.design = before
		return false, false
	}
	return true, resumes
}

// pick returns the index of a random node that passes a test, or -1.
func (e *editor) pick(test func(node) bool) int {
	for _, i := range e.Perm(len(e.design)) {
		if test(e.design[i]) {
			return i
		}
	}
	return -1
}

func (e *editor) newNode(k kind, inputs ...int) node {
	e.lastID++
	return node{id: e.lastID, kind: k, inputs: inputs, computed: k == read && e.IntN(2) == 0, layout: layout(e.IntN(2))}
}

func canWrite(n node) bool { return n.kind.isTable() || n.kind == window }

func (e *editor) append(k kind) (made bool) {
	n := e.newNode(k)
	count, tables := k.inputs()
	for range count {
		i := e.pick(func(n node) bool { return n.kind.isTable() == tables && n.kind != window })
		if i < 0 {
			return false
		}
		n.inputs = append(n.inputs, e.design[i].id)
	}
	n.written = canWrite(n) && e.IntN(4) > 0
	e.design = append(e.design, n)
	return true
}

func (e *editor) add() (made, resumes bool) {
	k := kind(e.IntN(int(kinds)))
	if e.IntN(4) == 0 {
		k = []kind{read, read, readTable, sum}[e.IntN(4)]
	}
	return e.append(k), k != sum && k != window
}

func (e *editor) addOnTables() (made, resumes bool) {
	for range 1 + e.IntN(3) {
		if !e.append(filterTable + kind(e.IntN(int(kinds-filterTable)))) {
			return false, false
		}
	}
	e.design[len(e.design)-1].written = true
	return true, true
}

func (e *editor) write() (made, resumes bool) {
	i := e.pick(func(n node) bool { return canWrite(n) && !n.written })
	if i >= 0 {
		e.design[i].written = true
	}
	return i >= 0, true
}

// splice puts nodes before one input of a consumer. The last of them takes its place.
func (e *editor) splice(consumer, input int, nodes ...node) {
	e.design[consumer].inputs[input] = nodes[len(nodes)-1].id
	e.design = slices.Insert(e.design, consumer, nodes...)
}

func (e *editor) insert() (made, resumes bool) {
	i := e.pick(func(n node) bool { return !n.isSource() })
	if i < 0 {
		return false, false
	}
	input, choices := e.IntN(len(e.design[i].inputs)), []kind{filter, double, rekey, peek}
	from := e.design[e.index(e.design[i].inputs[input])]
	if from.kind.isTable() {
		choices = []kind{filterTable, mapTable, materialize, suppress}
	}
	k := choices[e.IntN(len(choices))]
	e.splice(i, input, e.newNode(k, from.id))
	return true, k == peek || k == materialize && !e.versioned(from)
}

func (e *editor) versioned(n node) bool {
	return n.kind == readVersioned || (n.kind == filterTable || n.kind == mapTable) && e.versioned(e.design[e.index(n.inputs[0])])
}

func (e *editor) mergeIn() (made, resumes bool) {
	i := e.pick(func(n node) bool { _, tables := n.kind.inputs(); return !n.isSource() && !tables })
	if i < 0 {
		return false, false
	}
	added := []node{e.newNode(read)}
	other := added[0].id
	if j := e.pick(func(n node) bool { return n.kind == read && e.index(n.id) < i }); j >= 0 && e.IntN(3) == 0 {
		added, other = nil, e.design[j].id
	}
	inputs := []int{other, e.design[i].inputs[0]}
	e.Shuffle(2, func(a, b int) { inputs[a], inputs[b] = inputs[b], inputs[a] })
	e.splice(i, 0, append(added, e.newNode(merge, inputs...))...)
	return true, added != nil
}

func (e *editor) consumed(n node) bool {
	return slices.ContainsFunc(e.design, func(other node) bool { return slices.Contains(other.inputs, n.id) })
}

func (e *editor) remove() (made, resumes bool) {
	i := e.pick(func(n node) bool { return !e.consumed(n) })
	e.design = slices.Delete(e.design, i, i+1)
	return true, true
}

// bypass connects the consumers of an operator to its first input.
func (e *editor) bypass() (made, resumes bool) {
	i := e.pick(func(n node) bool { return !n.isSource() && n.kind != sum && n.kind != window && e.consumed(n) })
	if i < 0 {
		return false, false
	}
	gone := e.design[i]
	e.design = slices.Delete(e.design, i, i+1)
	for _, n := range e.design {
		for j, id := range n.inputs {
			if id == gone.id {
				n.inputs[j] = gone.inputs[0]
			}
		}
	}
	return true, gone.kind == peek
}

// swap leaves out the joins whose sides differ only to their function, which no job can see.
func (e *editor) swap() (made, resumes bool) {
	i := e.pick(func(n node) bool { return len(n.inputs) == 2 && n.kind != innerJoin && n.kind != outerJoin })
	if i < 0 {
		return false, false
	}
	slices.Reverse(e.design[i].inputs)
	return true, e.design[i].kind == merge
}

func (e *editor) reorder() (made, resumes bool) {
	var ordered design
	for len(e.design) > 0 {
		i := e.pick(func(n node) bool {
			return !slices.ContainsFunc(n.inputs, func(id int) bool { return ordered.index(id) < 0 })
		})
		ordered = append(ordered, e.design[i])
		e.design = slices.Delete(e.design, i, i+1)
	}
	e.design = ordered
	return true, true
}

func (e *editor) retype() (made, resumes bool) {
	i := e.pick(func(n node) bool { return n.kind == sum })
	if i < 0 {
		return false, false
	}
	from, to := e.design[i].layout, layout(e.IntN(int(layouts)))
	e.design[i].layout = to
	return from != to, from == plain && to != renamed || from == wider && to == narrowed
}
