package kafka

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"hash/crc32"
	"slices"
	"strconv"
	"strings"

	"github.com/millrace-streams/millrace/internal/graph"
	"github.com/millrace-streams/millrace/internal/state"
	"github.com/millrace-streams/millrace/internal/task"
)

// A blueprint is a plan with the names that its parts have in Kafka. They derive
// from the user's own, so that an edit elsewhere in the topology renames nothing.
type blueprint struct {
	*graph.Plan
	reshuffling
	graph       *graph.Graph
	application string
	units       []*unit
	stores      [][]store // by stage
	links       []link
	storeIDs    map[string]uint32

	// outline is the same for topologies with the same stages, whatever their partitions.
	outline string
}

// A unit is the stages that no repartition topic comes between. One instance runs
// a partition of all of them: that is what the group assigns, as one task.
type unit struct {
	name   string
	stages []*graph.Stage // upstream first; a global table's is in each unit that joins it
	stores []store
}

type store struct {
	state.Info
	stage int
	topic string // its changelog
}

type link struct {
	*graph.Link
	lanes  []string
	topic  string       // empty unless it is shuffled
	format *task.Format // likewise
}

func newBlueprint(g *graph.Graph, cfg Config) (*blueprint, error) {
	plan, err := g.Spread(cfg.Reshuffle)
	if err != nil {
		return nil, err
	}
	b := &blueprint{Plan: plan, graph: g, application: cfg.Application, storeIDs: map[string]uint32{}}
	errs := []error{b.nameLinks(g.Codecs()), b.findStores()}
	for _, topic := range cfg.Reshuffle {
		if !slices.Contains(b.inputTopics(), topic) {
			errs = append(errs, fmt.Errorf("millrace: kafka.Config: Reshuffle has %q, which the topology does not read; it reads %s", topic, strings.Join(b.inputTopics(), ", ")))
		}
	}
	b.formUnits()
	b.outline = b.sketch()
	return b, errors.Join(errs...)
}

func (b *blueprint) sketch() string {
	hash := sha256.New()
	for _, s := range b.Stages {
		for _, in := range s.Inputs {
			fmt.Fprintln(hash, s.ID, in.Topic)
		}
		for _, st := range b.stores[s.ID] {
			fmt.Fprintln(hash, s.ID, st.topic)
		}
	}
	for _, l := range b.links {
		fmt.Fprintln(hash, l.From.ID, l.To.ID, l.topic, l.lanes)
	}
	return fmt.Sprintf("%x", hash.Sum(nil)[:8])
}

func (b *blueprint) topic(name, kind string) string {
	return b.application + "-" + flatten(name) + "-" + kind
}

func (b *blueprint) ledgerTopic() string { return b.application + "-progress" }

// flatten makes the name of a store's inner part fit for a topic or a directory.
func flatten(name string) string { return strings.ReplaceAll(name, "/", ".") }

func (b *blueprint) inputTopics() (topics []string) {
	for _, s := range b.Stages {
		for _, in := range s.Inputs {
			topics = append(topics, in.Topic)
		}
	}
	return topics
}

// nameLinks names each lane after the operator that it leads to, and each topic
// after its first lane.
func (b *blueprint) nameLinks(codecs task.Codecs) error {
	var errs []error
	taken := map[string]int{}
	for _, l := range b.Links {
		named := link{Link: l}
		for _, lane := range l.Lanes {
			name := b.nameOf(lane.To)
			if lane.Input > 0 {
				name += "." + strconv.Itoa(lane.Input)
			}
			if taken[name]++; taken[name] > 1 {
				name += ".again" + strconv.Itoa(taken[name])
			}
			named.lanes = append(named.lanes, name)
		}
		if l.Route == graph.Shuffle {
			named.topic = b.topic(named.lanes[0], "repartition")
			named.format = &task.Format{Link: l.ID, Label: "the shuffle to " + l.Lanes[0].To.Label()}
			for i, lane := range l.Lanes {
				coder, err := lane.Wire.Coder(codecs)
				if err != nil {
					errs = append(errs, fmt.Errorf("millrace: %s: %s: its input goes through a repartition topic, but cannot be encoded: %w", lane.To.Site, lane.To.Kind, err))
				}
				named.format.Lanes = append(named.format.Lanes, task.LaneFormat{ID: crc32.ChecksumIEEE([]byte(named.lanes[i])), Coder: coder})
			}
		}
		b.links = append(b.links, named)
	}
	return errors.Join(errs...)
}

// nameOf returns the first store at or after n in its stage. With none, n merges
// streams, and is named after the first topic that they come from.
func (b *blueprint) nameOf(n *graph.Node) string {
	stage, index := b.Locate(n)
	for _, next := range stage.Nodes[index:] {
		if len(next.Stores) > 0 && next.Follows(n) {
			return next.Stores[0]
		}
	}
	if n.Name != "" && graph.CheckName("", n.Name) == nil {
		return n.Name
	}
	for n.Source == nil {
		n = n.Inputs[0].From
	}
	return n.Source.Topic + ".merged"
}

// findStores builds a task of each stage, since only that knows the inner parts
// of its stores.
func (b *blueprint) findStores() error {
	changelogs := map[string]string{}
	var errs []error
	for _, s := range b.Stages {
		var stores []store
		for _, info := range b.specimen(s, b.storeID).State.Stores() {
			name := info.Name
			if state.IsReplica(name) {
				name += "/" + b.firstLane(s)
			}
			st := store{Info: info, stage: s.ID, topic: b.topic(name, "changelog")}
			if other, ok := changelogs[st.topic]; ok {
				errs = append(errs, fmt.Errorf("millrace: stores %q and %q would share the topic %s; rename one", other, info.Name, st.topic))
			}
			changelogs[st.topic], stores = info.Name, append(stores, st)
		}
		b.stores = append(b.stores, stores)
	}
	return errors.Join(errs...)
}

// specimen returns a task that is never run.
func (b *blueprint) specimen(s *graph.Stage, ids func(store string) uint32) *task.Task {
	return b.NewTask(s, slices.Repeat([]int{1}, len(b.Stages)), task.Env{
		Context: context.Background(), State: state.NewSet(ids),
		Output: func(topic string) any { return b.output(topic).EncodeTo(nil) },
	})
}

func (b *blueprint) output(topic string) *graph.Output {
	return b.Outputs[slices.IndexFunc(b.Outputs, func(out *graph.Output) bool { return out.Topic == topic })]
}

// storeID comes from a hash, so that a new store leaves the others' checkpoints usable.
func (b *blueprint) storeID(name string) uint32 {
	if b.storeIDs[name] == 0 {
		id := crc32.ChecksumIEEE([]byte(name))%(1<<14-1) + 1
		for taken := true; taken; {
			taken = false
			for _, other := range b.storeIDs {
				if other == id {
					id, taken = id+1, true
				}
			}
		}
		b.storeIDs[name] = id
	}
	return b.storeIDs[name]
}

func (b *blueprint) firstLane(to *graph.Stage) string {
	return b.links[slices.IndexFunc(b.links, func(l link) bool { return l.To == to && l.Route != graph.Copied })].lanes[0]
}

func (b *blueprint) formUnits() {
	home := make([]int, len(b.Stages))
	for i := range home {
		home[i] = i
	}
	for _, l := range b.Links {
		if from, to := home[l.From.ID], home[l.To.ID]; l.Route == graph.InPlace || l.Route == graph.Beside {
			for i := range home {
				if home[i] == max(from, to) {
					home[i] = min(from, to)
				}
			}
		}
	}
	for _, first := range b.Stages {
		if home[first.ID] != first.ID || first.Global() {
			continue
		}
		u := new(unit)
		for _, s := range b.Stages {
			copied := slices.ContainsFunc(b.Links, func(l *graph.Link) bool {
				return l.Route == graph.Copied && l.From == s && home[l.To.ID] == first.ID
			})
			if copied || home[s.ID] == first.ID {
				u.stages, u.stores = append(u.stages, s), append(u.stores, b.stores[s.ID]...)
			}
		}
		switch {
		case len(u.stores) > 0:
			u.name = strings.TrimSuffix(strings.TrimPrefix(u.stores[0].topic, b.application+"-"), "-changelog")
		case len(first.Inputs) > 0:
			u.name = "_input." + first.Inputs[0].Topic
		default:
			u.name = "_shuffle." + flatten(b.firstLane(first))
		}
		b.units = append(b.units, u)
	}
}

// inbound returns the links that lead to a stage.
func (b *blueprint) inbound(to *graph.Stage) (links []link) {
	for _, l := range b.links {
		if l.To == to {
			links = append(links, l)
		}
	}
	return links
}
