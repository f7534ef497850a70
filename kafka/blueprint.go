package kafka

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"hash/crc32"
	"slices"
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
	names       *names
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
	channels []string
	topic    string       // empty unless it is shuffled
	format   *task.Format // likewise
}

// newBlueprint takes nil for the names of an application that has not run.
func newBlueprint(g *graph.Graph, cfg Config, n *names, grown ...string) (*blueprint, error) {
	plan, err := g.DistributedPlan(cfg.Reshuffle, grown...)
	if err != nil {
		return nil, err
	}
	if n == nil {
		n = nameParts(plan, new(catalog))
	}
	b := &blueprint{Plan: plan, graph: g, names: n, application: cfg.Application, storeIDs: map[string]uint32{}}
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
		fmt.Fprintln(hash, l.From.ID, l.To.ID, l.topic, l.channels)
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

// nameLinks gives the links their names, and those that are shuffled their formats.
func (b *blueprint) nameLinks(codecs task.Codecs) error {
	var errs []error
	rest := b.names.Channels
	for _, l := range b.Links {
		channels, named := rest[:len(l.Channels)], link{Link: l}
		rest = rest[len(channels):]
		for _, channel := range channels {
			named.channels = append(named.channels, channel.Name)
		}
		if l.Route == graph.Shuffle {
			named.topic = b.topic(channels[0].Topic, "repartition")
			named.format = &task.Format{Link: l.ID, Label: "the shuffle to " + l.Channels[0].To.Label()}
			for i, channel := range l.Channels {
				coder, err := channel.Wire.Coder(codecs)
				if err != nil {
					errs = append(errs, fmt.Errorf("millrace: %s: %s: its input goes through a repartition topic, but cannot be encoded: %w", channel.To.Site, channel.To.Kind, err))
				}
				named.format.Channels = append(named.format.Channels, task.ChannelFormat{ID: crc32.ChecksumIEEE([]byte(named.channels[i])), Coder: coder})
			}
		}
		b.links = append(b.links, named)
	}
	return errors.Join(errs...)
}

// findStores builds a task of each stage, since only that knows the inner parts
// of its stores.
func (b *blueprint) findStores() error {
	changelogs := map[string]string{}
	var errs []error
	for _, s := range b.Stages {
		var stores []store
		for _, info := range b.specimen(s, b.storeID).State.Stores() {
			name := b.names.Stores.Apply(info.Name)
			if state.IsReplica(name) {
				name += "/" + b.firstChannel(s, func(channel string) bool { return b.names.changelogs[b.topic(name+"/"+channel, "changelog")] != "" })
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

// firstChannel returns the name of the first channel to a stage, or of one that passes a test.
func (b *blueprint) firstChannel(to *graph.Stage, preferred func(channel string) bool) string {
	var channels []string
	for _, l := range b.inbound(to) {
		if l.Route != graph.Replicated {
			channels = append(channels, l.channels...)
		}
	}
	return channels[max(slices.IndexFunc(channels, preferred), 0)]
}

func (b *blueprint) formUnits() {
	home := make([]int, len(b.Stages))
	for i := range home {
		home[i] = i
	}
	for _, l := range b.Links {
		if from, to := home[l.From.ID], home[l.To.ID]; l.Route == graph.Forward || l.Route == graph.ForwardAny {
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
				return l.Route == graph.Replicated && l.From == s && home[l.To.ID] == first.ID
			})
			if copied || home[s.ID] == first.ID {
				u.stages, u.stores = append(u.stages, s), append(u.stores, b.stores[s.ID]...)
			}
		}
		u.name = b.nameUnit(u, first)
		b.units = append(b.units, u)
	}
}

// nameUnit names a unit after a store, or else after what its first stage reads. Of
// several, it takes the one that it has been named after.
func (b *blueprint) nameUnit(u *unit, first *graph.Stage) string {
	had := func(name string) bool { return slices.Contains(b.names.Units, name) }
	var candidates []string
	for _, st := range u.stores {
		candidates = append(candidates, strings.TrimSuffix(strings.TrimPrefix(st.topic, b.application+"-"), "-changelog"))
	}
	for _, in := range first.Inputs {
		if len(u.stores) == 0 {
			candidates = append(candidates, "_input."+in.Topic)
		}
	}
	if len(candidates) == 0 {
		return "_shuffle." + flatten(b.firstChannel(first, func(channel string) bool { return had("_shuffle." + flatten(channel)) }))
	}
	return candidates[max(slices.IndexFunc(candidates, had), 0)]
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
