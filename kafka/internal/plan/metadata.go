package plan

import (
	"cmp"
	"maps"
	"slices"

	"github.com/millrace-streams/millrace/internal/graph"
	"github.com/millrace-streams/millrace/internal/schema"
)

// Metadata is what an application has recorded of itself. It has no Fingerprint until
// the application is ready to run for the first time.
type Metadata struct {
	Fingerprint string            `json:"shape"`
	Partitions  int               `json:"partitions"`
	Stores      map[string]string `json:"stores"` // their kinds
	Schemas     []schema.Store    `json:"schemas"`
	Channels    []schema.Store    `json:"lanes,omitempty"`    // the layouts of shuffled records
	Combined    []string          `json:"combined,omitempty"` // the channels that may have partial results
	Shuffles    []string          `json:"shuffles"`
	Internal    []string          `json:"internal"` // all the changelogs and shuffles that it has ever had
	Topics      map[string]string `json:"topics"`   // the ids of those that it reads
	Origin      string            `json:"origin,omitempty"`

	Lineage []schema.Lineage `json:"lineage,omitempty"`
	Names   *Names           `json:"names,omitempty"`

	// Sources has the topics that it has ever read from a bound source.
	Sources []string `json:"sources,omitempty"`

	// Former has the ids of the topics that it no longer reads.
	Former map[string]string `json:"former,omitempty"`

	// InitialPartitions has the partition count that each input had when it was first read.
	InitialPartitions map[string]int `json:"widths,omitempty"`

	// Starts has where the inputs began that ResumeAt has had pass over records.
	Starts map[string]Start `json:"starts,omitempty"`

	// Tables has, by topic, the stores that have had rows from that topic alone.
	Tables map[string]string `json:"tables"`

	// TakenOver has the stores that had rows before the application's first start.
	TakenOver []string `json:"inherited,omitempty"`

	// Lost says that the metadata before this one was deleted.
	Lost bool `json:"lost,omitempty"`

	// Ends are where a bounded application stops reading, and Outline is its physical plan's.
	Ends    map[string]int64 `json:"ends,omitempty"`
	Outline string           `json:"outline,omitempty"`
}

// A Start is where an application begins to read an input.
type Start struct {
	Resume  string  `json:"resume"`  // what the user said
	TopicID string  `json:"topic"`   // of the topic that it was said of
	Time    int64   `json:"time"`    // when it was looked up, in Unix milliseconds
	Offsets []int64 `json:"offsets"` // by partition
}

// Offset returns false for a partition that is read from its beginning.
func (s Start) Offset(partition int32) (int64, bool) {
	if int(partition) >= len(s.Offsets) {
		return 0, false
	}
	return s.Offsets[partition], true
}

// HasRead reports whether the application has ever had an input, which has this id now.
func (m *Metadata) HasRead(topic, id string) bool {
	return m.Topics[topic] != "" || m.Former[topic] == id
}

// MetadataKey is the key of the metadata in the progress log.
const MetadataKey = "catalog"

// NextMetadata returns the metadata that follows the recorded.
func (pp *Partitioned) NextMetadata(recorded *Metadata) *Metadata {
	recorded = recorded.RenamedFor(pp.Plan)
	m := &Metadata{
		Lineage: pp.LineageAfter(recorded.Lineage), Names: pp.recordedNames(),
		Fingerprint: pp.Fingerprint, Partitions: pp.shuffled, Stores: map[string]string{},
		Schemas: schema.Following(recorded.Schemas, pp.Catalog.Stores()), Channels: schema.Following(recorded.Channels, pp.channelLayouts()),
		Combined: pp.CombinedChannels(), Tables: pp.soleSources(recorded), Origin: recorded.Origin, Ends: recorded.Ends, Outline: recorded.Outline,
	}
	for _, s := range slices.Concat(pp.StageStores...) {
		m.Stores[s.Name] = s.Kind
	}
	pp.identify(m, recorded)
	changelogs, shuffles := pp.InternalTopics()
	m.Shuffles = slices.Sorted(maps.Keys(shuffles))
	m.Internal = slices.Concat(recorded.Internal, m.Shuffles, slices.Collect(maps.Keys(changelogs)), slices.Collect(maps.Keys(pp.FenceTopics())))
	m.Sources = slices.Compact(slices.Sorted(slices.Values(slices.Concat(recorded.Sources, pp.BoundInputs()))))
	slices.Sort(m.Internal)
	m.Internal = slices.Compact(m.Internal)
	return m
}

// An offset means something only in the topic that it was read from, and only
// while that holds the same records. So the metadata has the id of each topic.

// identify records the ids of the topics that the application reads.
func (pp *Partitioned) identify(m, recorded *Metadata) {
	changelogs, shuffles := pp.InternalTopics()
	m.Topics, m.Former = map[string]string{}, map[string]string{}
	for _, topic := range slices.Concat(pp.InputTopics(), slices.Collect(maps.Keys(changelogs)), slices.Collect(maps.Keys(shuffles))) {
		m.Topics[topic] = pp.Topics[topic].ID
	}
	m.InitialPartitions, m.Starts = map[string]int{}, map[string]Start{}
	for topic, start := range recorded.Starts {
		if id, read := m.Topics[topic]; !read || id == start.TopicID {
			m.Starts[topic] = start
		}
	}
	for _, topic := range pp.InputTopics() {
		m.InitialPartitions[topic] = cmp.Or(recorded.InitialPartitions[topic], pp.Topics[topic].Partitions)
	}
	maps.Copy(m.Former, recorded.Former)
	maps.Copy(m.Former, recorded.Topics)
	maps.DeleteFunc(m.Former, func(topic, _ string) bool { _, read := m.Topics[topic]; return read })
}

// soleSources returns, by topic, the stores that have had rows from that topic alone.
func (pp *Partitioned) soleSources(recorded *Metadata) map[string]string {
	tables := map[string]string{}
	for _, t := range pp.TableInputs() {
		name := t.StoreName()
		_, old := recorded.Stores[name]
		// The first release recorded none.
		assumed := recorded.Tables == nil && recorded.Origin == "" && recorded.Topics[t.Topic] != ""
		if !old || assumed || recorded.Tables[t.Topic] == name {
			tables[t.Topic] = name
		}
	}
	return tables
}

// ChannelNames returns none for metadata of format 1.
func (m *Metadata) ChannelNames() []ChannelName {
	if m.Names == nil {
		return nil
	}
	return m.Names.Channels
}

// RenamedFor returns the metadata with its stores under the names that a plan has for them.
func (m *Metadata) RenamedFor(p *graph.Plan) *Metadata {
	renames := p.Renames(m.Lineage)
	if len(renames) == 0 {
		return m
	}
	renamed, n := *m, *m.Names
	renamed.Names, renamed.Stores = &n, map[string]string{}
	renamed.Lineage, renamed.Schemas = schema.Rename(m.Lineage, renames.Apply), schema.RenameStores(m.Schemas, renames.Apply)
	for name, kind := range m.Stores {
		renamed.Stores[renames.Apply(name)] = kind
	}
	n.Stores, n.Channels = graph.Renames{}, nil
	maps.Copy(n.Stores, m.Names.Stores)
	for from, to := range renames {
		n.Stores[to] = m.Names.Stores.Apply(from)
		delete(n.Stores, from)
	}
	for _, channel := range m.Names.Channels {
		channel.Ends = channel.Renamed(renames)
		n.Channels = append(n.Channels, channel)
	}
	return &renamed
}
