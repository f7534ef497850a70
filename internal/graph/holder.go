package graph

// A Holder is embedded in millrace.Topology. It has nothing exported, so runtimes
// can reach its Graph and users cannot.
type Holder struct{ graph *Graph }

// New returns the Holder of an empty Graph that is part of topology.
func New(topology any) Holder { return Holder{&Graph{Topology: topology}} }

func (h Holder) held() *Graph { return h.graph }

// Of returns the Graph of a *millrace.Topology.
func Of(topology interface{ held() *Graph }) *Graph {
	g := topology.held()
	if g == nil {
		panic("millrace: the Topology is zero; make it with NewTopology")
	}
	return g
}
