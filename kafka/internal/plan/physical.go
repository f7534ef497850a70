// Package plan maps a topology onto Kafka: its subtopologies, tasks and internal
// topics, their names, and the metadata that keeps those the same across edits.
// It does no I/O.
package plan

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"maps"
	"slices"
	"strings"

	"github.com/millrace-streams/millrace/internal/binding"
	"github.com/millrace-streams/millrace/internal/graph"
	"github.com/millrace-streams/millrace/internal/kafka/admin"
	"github.com/millrace-streams/millrace/internal/schema"
	"github.com/millrace-streams/millrace/internal/state"
	"github.com/millrace-streams/millrace/internal/task"
	"github.com/millrace-streams/millrace/kafka/internal/progress"
)

// A Physical plan is a logical one with the names that its parts have in Kafka. They
// derive from the user's own, so that an edit elsewhere in the topology renames nothing.
type Physical struct {
	*graph.Plan
	reshuffling
	Bound         binding.Bound
	graph         *graph.Graph
	Names         *Names
	Layout        Layout
	options       Options
	Application   string
	Subtopologies []*Subtopology
	StageStores   [][]Store // by stage
	NamedLinks    []Link
	storeIDs      map[string]uint32

	// Outline is the same for topologies with the same stages, whatever their partitions.
	Outline string
}

// A Subtopology is the stages that no repartition topic comes between. One instance runs
// a partition of all of them: that is what the group assigns, as one task.
type Subtopology struct {
	Name   string
	Stages []*graph.Stage // upstream first; a global table's is in each subtopology that joins it
	Stores []Store
}

// A Store is one of a stage's, with its topic.
type Store struct {
	state.Info
	Stage     int
	Changelog string // the topic
}

// A Link is one of the logical plan's, with its names.
type Link struct {
	*graph.Link
	ChannelNames []string
	Topic        string       // empty unless it is shuffled
	Format       *task.Format // likewise
}

// Options are the fields of kafka.Config that shape a plan.
type Options struct {
	Application string
	Reshuffle   []string
	Partitions  int
	Bounded     bool

	Bound binding.Bound
}

// New returns the plan of a topology as it was written, whatever its application has recorded.
func New(g *graph.Graph, cfg Options) (*Physical, error) { return build(g, cfg, nil, Layout{}, nil) }

// build takes nil for the names of an application that has not run.
func build(g *graph.Graph, cfg Options, n *Names, layout Layout, grown []string) (*Physical, error) {
	logical, err := g.DistributedPlan(slices.AppendSeq(slices.Clone(cfg.Reshuffle), maps.Keys(cfg.Bound.Sources)), grown...)
	if err != nil {
		return nil, err
	}
	if n == nil {
		n = AssignNames(logical, new(Metadata))
	}
	p := &Physical{Plan: logical, Bound: cfg.Bound, graph: g, Names: n, Layout: layout, options: cfg, Application: cfg.Application, storeIDs: map[string]uint32{}}
	errs := []error{p.nameLinks(g.Codecs()), p.findStores()}
	for _, topic := range cfg.Reshuffle {
		if !slices.Contains(p.AllInputs(), topic) {
			errs = append(errs, fmt.Errorf("millrace: kafka.Config: Reshuffle has %q, which the topology does not read; it reads %s", topic, strings.Join(p.AllInputs(), ", ")))
		}
	}
	p.formSubtopologies()
	p.Outline = p.hashOutline()
	return p, errors.Join(errs...)
}

func (p *Physical) hashOutline() string {
	hash := sha256.New()
	for _, s := range p.Stages {
		for _, in := range s.Inputs {
			fmt.Fprintln(hash, s.ID, in.Topic)
		}
		for _, st := range p.StageStores[s.ID] {
			fmt.Fprintln(hash, s.ID, st.Changelog)
		}
	}
	for _, l := range p.NamedLinks {
		fmt.Fprintln(hash, l.From.ID, l.To.ID, l.Topic, l.ChannelNames)
	}
	return fmt.Sprintf("%x", hash.Sum(nil)[:8])
}

// InternalTopic returns the name of a changelog or repartition topic.
func (p *Physical) InternalTopic(name, kind string) string {
	return p.Application + "-" + flatten(name) + "-" + kind
}

// IsInternal reports whether a topic is one of Kafka's own, or has a name that one of
// the application's has or could get.
func (p *Physical) IsInternal(topic string) bool {
	rest, own := strings.CutPrefix(topic, p.Application+"-")
	return own && (strings.HasSuffix(rest, "-changelog") || strings.HasSuffix(rest, "-repartition") || strings.HasSuffix(rest, "-source")) || topic == progress.Topic(p.Application) ||
		admin.IsKafkas(topic)
}

// flatten makes the name of a store's inner part fit for a topic or a directory.
func flatten(name string) string { return strings.ReplaceAll(name, "/", ".") }

// InputTopics returns the Kafka topics that the topology reads.
func (p *Physical) InputTopics() []string { return slices.DeleteFunc(p.AllInputs(), p.IsBound) }

// AllInputs also has those that are bound to sources.
func (p *Physical) AllInputs() (topics []string) {
	for _, s := range p.Stages {
		for _, in := range s.Inputs {
			topics = append(topics, in.Topic)
		}
	}
	return topics
}

// nameLinks gives the links their names, and those that are shuffled their formats.
func (p *Physical) nameLinks(codecs task.Codecs) error {
	var errs []error
	rest := p.Names.Channels
	for _, l := range p.Links {
		channels, named := rest[:len(l.Channels)], Link{Link: l}
		rest = rest[len(channels):]
		for _, channel := range channels {
			named.ChannelNames = append(named.ChannelNames, channel.Name)
		}
		if l.Forwardable && p.Layout.forwards(named) {
			l.Forward()
		}
		if l.Route == graph.Shuffle {
			named.Topic = p.InternalTopic(channels[0].Topic, "repartition")
			named.Format = &task.Format{Link: l.ID, Label: "the shuffle to " + l.Channels[0].To.Label()}
			for i, channel := range l.Channels {
				coder, err := channel.Wire.Coder(codecs)
				if err != nil {
					errs = append(errs, fmt.Errorf("millrace: %s: %s: its input goes through a repartition topic, but cannot be encoded: %w", channel.To.Site, channel.To.Kind, err))
				}
				named.Format.Channels = append(named.Format.Channels, task.ChannelFormat{ID: crc32.ChecksumIEEE([]byte(named.ChannelNames[i])), Coder: coder})
				if channel.Combined {
					coder, _ := channel.Combiner.Partials.Coder(codecs) // It has the same keys, and its store's codec.
					named.Format.Channels = append(named.Format.Channels, task.ChannelFormat{ID: crc32.ChecksumIEEE([]byte(named.ChannelNames[i] + "~partials")), Coder: coder, Partials: true})
				}
			}
		}
		p.NamedLinks = append(p.NamedLinks, named)
	}
	return errors.Join(errs...)
}

// findStores builds a task of each stage, since only that knows the inner parts
// of its stores.
func (p *Physical) findStores() error {
	changelogs := map[string]string{}
	var errs []error
	for _, s := range p.Stages {
		var stores []Store
		for _, info := range p.PrototypeTask(s, p.StoreID).State.Stores() {
			name := p.Names.Stores.Apply(info.Name)
			if state.IsReplica(name) {
				name += "/" + p.firstChannel(s, func(channel string) bool {
					return p.Names.changelogs[p.InternalTopic(name+"/"+channel, "changelog")] != ""
				})
			}
			st := Store{Info: info, Stage: s.ID, Changelog: p.InternalTopic(name, "changelog")}
			if other, ok := changelogs[st.Changelog]; ok {
				errs = append(errs, fmt.Errorf("millrace: stores %q and %q would share the topic %s; rename one", other, info.Name, st.Changelog))
			}
			changelogs[st.Changelog], stores = info.Name, append(stores, st)
		}
		p.StageStores = append(p.StageStores, stores)
	}
	return errors.Join(errs...)
}

// PrototypeTask returns a task that is never run.
func (p *Physical) PrototypeTask(s *graph.Stage, ids func(store string) uint32) *task.Task {
	return p.NewTask(s, slices.Repeat([]int{1}, len(p.Stages)), task.Env{
		Context: context.Background(), State: state.NewSet(ids),
		Output: func(topic string) task.Consumer { return p.outputTo(topic).EncodeTo(nil) },
	})
}

// outputTo returns the output of a topic that the topology writes.
func (p *Physical) outputTo(topic string) *graph.Output {
	return p.Outputs[slices.IndexFunc(p.Outputs, func(out *graph.Output) bool { return out.Topic == topic })]
}

// StoreID comes from a hash, so that a new store leaves the others' checkpoints usable.
func (p *Physical) StoreID(name string) uint32 {
	if p.storeIDs[name] == 0 {
		id := crc32.ChecksumIEEE([]byte(name))%(1<<14-1) + 1
		for taken := slices.Collect(maps.Values(p.storeIDs)); slices.Contains(taken, id); {
			id++
		}
		p.storeIDs[name] = id
	}
	return p.storeIDs[name]
}

// firstChannel returns the name of the first channel to a stage, or of one that passes a test.
func (p *Physical) firstChannel(to *graph.Stage, preferred func(channel string) bool) string {
	var channels []string
	for _, l := range p.Inbound(to) {
		if l.Route != graph.Replicated {
			channels = append(channels, l.ChannelNames...)
		}
	}
	return channels[max(slices.IndexFunc(channels, preferred), 0)]
}

func (p *Physical) formSubtopologies() {
	home := make([]int, len(p.Stages))
	for i := range home {
		home[i] = i
	}
	join := func(a, b *graph.Stage) {
		from, to := home[a.ID], home[b.ID]
		for i := range home {
			if home[i] == max(from, to) {
				home[i] = min(from, to)
			}
		}
	}
	for _, l := range p.Links {
		if l.Route == graph.Forward || l.Route == graph.ForwardAny {
			join(l.From, l.To)
		}
	}
	for _, stages := range p.connected() {
		stages = slices.DeleteFunc(stages, (*graph.Stage).Global)
		for _, s := range stages {
			join(stages[0], s)
		}
	}
	for _, first := range p.Stages {
		if home[first.ID] != first.ID || first.Global() {
			continue
		}
		sub := new(Subtopology)
		for _, s := range p.Stages {
			copied := slices.ContainsFunc(p.Links, func(l *graph.Link) bool {
				return l.Route == graph.Replicated && l.From == s && home[l.To.ID] == first.ID
			})
			if copied || home[s.ID] == first.ID {
				sub.Stages, sub.Stores = append(sub.Stages, s), append(sub.Stores, p.StageStores[s.ID]...)
			}
		}
		sub.Name = p.nameSubtopology(sub, first)
		p.Subtopologies = append(p.Subtopologies, sub)
	}
}

// nameSubtopology names a subtopology after a store, or else after what its first stage
// reads. Of several, it takes the one that it has been named after.
func (p *Physical) nameSubtopology(sub *Subtopology, first *graph.Stage) string {
	had := func(name string) bool { return slices.Contains(p.Names.Subtopologies, name) }
	var candidates []string
	for _, st := range sub.Stores {
		candidates = append(candidates, strings.TrimSuffix(strings.TrimPrefix(st.Changelog, p.Application+"-"), "-changelog"))
	}
	for _, in := range first.Inputs {
		if len(sub.Stores) == 0 {
			candidates = append(candidates, "_input."+in.Topic)
		}
	}
	if len(candidates) == 0 {
		return "_shuffle." + flatten(p.firstChannel(first, func(channel string) bool { return had("_shuffle." + flatten(channel)) }))
	}
	return candidates[max(slices.IndexFunc(candidates, had), 0)]
}

// Inbound returns the links that lead to a stage.
func (p *Physical) Inbound(to *graph.Stage) (links []Link) {
	for _, l := range p.NamedLinks {
		if l.To == to {
			links = append(links, l)
		}
	}
	return links
}

// A TableInput is an input that is read as a table.
type TableInput struct {
	*graph.Input
	Stage *graph.Stage
}

// TableInputs returns the Kafka topics that are read as tables.
func (p *Physical) TableInputs() (tables []TableInput) {
	for _, stage := range p.Stages {
		for _, in := range stage.Inputs {
			if in.Rows != nil && !p.IsBound(in.Topic) {
				tables = append(tables, TableInput{in, stage})
			}
		}
	}
	return tables
}

// StoreName is that of the table's rows in the metadata and in savepoints.
func (t TableInput) StoreName() string {
	if t.Global {
		return state.Replica(t.Rows.Store)
	}
	return t.Rows.Store
}

// LateTable is the error for a new table whose rows from before its start cannot be loaded.
func LateTable(t TableInput) error {
	return fmt.Errorf("store %q is new, and would lack the rows of input %q from before where that starts; leave the input out of ResumeAt, so that all of it is read", t.Rows.Store, t.Topic)
}

// SavedCopy returns where a store's rows are. A new copy of a global table has none
// yet, and any other copy will do.
func (p *Physical) SavedCopy(st Store, own admin.TopicPartition) admin.TopicPartition {
	if state.IsReplica(st.Name) && p.Names.changelogs[st.Changelog] == "" {
		for _, topic := range slices.Sorted(maps.Keys(p.Names.changelogs)) {
			if strings.HasPrefix(topic, p.Application+"-"+flatten(st.Name+"/")) {
				return admin.TopicPartition{Topic: topic}
			}
		}
	}
	return own
}

// channelLayouts returns the layouts of the records in repartition topics.
func (p *Physical) channelLayouts() (channels []schema.Store) {
	for _, l := range p.NamedLinks {
		channels = append(channels, l.Layouts()...)
	}
	return channels
}

// Layouts returns those of the records in the link's repartition topic, if it has one.
func (l Link) Layouts() (layouts []schema.Store) {
	for i, channel := range l.Channels {
		if l.Format != nil {
			layouts = append(layouts, l.Format.Channels[channel.Index].Layout(l.Topic+"/"+l.ChannelNames[i]))
		}
	}
	return layouts
}

// CombinedChannels returns the names of those whose records may be shuffled as partial results.
func (p *Physical) CombinedChannels() (names []string) {
	for _, l := range p.NamedLinks {
		for i, channel := range l.Channels {
			if channel.Combined {
				names = append(names, l.ChannelNames[i])
			}
		}
	}
	return names
}

// layoutLines returns the layouts of all that the application keeps in Kafka.
// Instances that differ in them must not share tasks: one would write rows again
// without the fields that only the other has.
func (p *Physical) layoutLines() (lines []string) {
	for _, s := range slices.Concat(p.Catalog.Stores(), p.channelLayouts()) {
		line, _ := json.Marshal(s)
		lines = append(lines, string(line))
	}
	slices.Sort(lines)
	return lines
}

// PartitionedInputs returns the topics of which each of the subtopology's tasks reads one partition.
func (sub *Subtopology) PartitionedInputs() (topics []string) {
	for _, stage := range sub.Stages {
		for _, in := range stage.Inputs {
			if !in.Global && (!stage.Ordered || stage.Paired) {
				topics = append(topics, in.Topic)
			}
		}
	}
	return topics
}
