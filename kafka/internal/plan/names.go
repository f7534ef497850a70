package plan

import (
	"cmp"
	"maps"
	"slices"
	"strconv"

	"github.com/millrace-streams/millrace/internal/graph"
	"github.com/millrace-streams/millrace/internal/schema"
	"github.com/millrace-streams/millrace/kafka/internal/progress"
)

// Names are what an application calls its parts in Kafka. A part gets its name once,
// and keeps it through every edit, wherever in the topology it then stands.
type Names struct {
	Channels []ChannelName `json:"lanes"` // in the order of the plan's links and their channels

	// Retired are the names of former channels, whose watermarks are still in the progress log.
	Retired []string `json:"retired,omitempty"`

	// Stores has the first name of each store that an edit has renamed.
	Stores graph.Renames `json:"stores,omitempty"`

	// Subtopologies are the names that the last plan's had, and changelogs has its topics.
	Subtopologies []string `json:"units"`
	changelogs    map[string]string
}

// A ChannelName is the name of one channel, and where that is in the topology.
type ChannelName struct {
	Name string `json:"name"`

	// Topic is the name in its repartition topic's, should it need one.
	Topic string `json:"topic"`
	graph.Ends
}

// AssignNames returns the names for a plan that follows recorded metadata.
func AssignNames(p *graph.Plan, recorded *Metadata) *Names {
	recorded = recorded.RenamedFor(p)
	earlier := cmp.Or(recorded.Names, &Names{Channels: positionalNames(p, recorded)})
	n := &Names{Stores: earlier.Stores, Subtopologies: earlier.Subtopologies, changelogs: recorded.Topics}
	for _, l := range p.Links {
		for _, channel := range l.Channels {
			n.Channels = append(n.Channels, ChannelName{Ends: p.Ends(l, channel)})
		}
	}
	unclaimed := slices.Clone(earlier.Channels)
	for _, fits := range []func(now, earlier graph.Ends) bool{graph.Ends.Equal, graph.Ends.Continues} {
		for i := range n.Channels {
			channel := &n.Channels[i]
			if j := slices.IndexFunc(unclaimed, func(old ChannelName) bool { return fits(channel.Ends, old.Ends) }); j >= 0 && channel.Name == "" {
				channel.Name, channel.Topic = unclaimed[j].Name, unclaimed[j].Topic
				unclaimed = slices.Delete(unclaimed, j, j+1)
			}
		}
	}
	n.Retired = slices.Clone(earlier.Retired)
	for _, channel := range unclaimed {
		n.Retired = append(n.Retired, channel.Name)
	}
	n.nameNewChannels(p, earlier)
	return n
}

// nameNewChannels names each channel that has no name, and gives the channels of
// each link one topic.
func (n *Names) nameNewChannels(p *graph.Plan, earlier *Names) {
	used, topics := map[string]bool{}, map[string]bool{}
	for _, name := range n.Retired {
		used[name] = true
	}
	for _, channel := range earlier.Channels {
		used[channel.Name], used[channel.Topic] = true, true
	}
	rest := n.Channels
	for _, l := range p.Links {
		channels, topic := rest[:len(l.Channels)], ""
		rest = rest[len(channels):]
		for i, channel := range l.Channels {
			if channels[i].Name == "" {
				channels[i].Name = unused(used, baseName(p, channel.To, channel.Input))
			}
			if topic == "" && !topics[channels[i].Topic] {
				topic = channels[i].Topic
			}
		}
		switch {
		case topic != "":
		case channels[0].Topic == "":
			topic = channels[0].Name
		default:
			topic = unused(used, channels[0].Name) // Another link has kept the one that they shared.
		}
		topics[topic] = true
		for i := range channels {
			channels[i].Topic = topic
		}
	}
}

// positionalNames returns those that metadata of format 1 had without recording
// them, given that the edit since has only added inputs.
func positionalNames(p *graph.Plan, recorded *Metadata) (channels []ChannelName) {
	if recorded.Fingerprint == "" {
		return nil
	}
	isNew := func(e *graph.Edge) bool {
		return !slices.ContainsFunc(p.Sources(e), func(d schema.Dataset) bool { return d.Topic == "" || recorded.Topics[d.Topic] != "" })
	}
	used := map[string]bool{}
	for _, l := range p.Links {
		topic := ""
		for _, channel := range l.Channels {
			if isNew(channel.Edge) {
				continue
			}
			input := channel.Input
			if channel.To.Symmetric {
				input = len(slices.DeleteFunc(slices.Clone(channel.To.Inputs[:input]), isNew))
			}
			name := unused(used, baseName(p, channel.To, input))
			topic = cmp.Or(topic, name)
			channels = append(channels, ChannelName{name, topic, p.Ends(l, channel)})
		}
	}
	return channels
}

func unused(used map[string]bool, base string) string {
	name := base
	for n := 2; used[name]; n++ {
		name = base + ".again" + strconv.Itoa(n)
	}
	used[name] = true
	return name
}

// baseName is that of a channel to an input of n.
func baseName(p *graph.Plan, n *graph.Node, input int) string {
	if input > 0 {
		return baseName(p, n, 0) + "." + strconv.Itoa(input)
	}
	stage, index := p.Locate(n)
	for _, next := range stage.Nodes[index:] {
		if len(next.Stores) > 0 && next.Follows(n) {
			return next.Stores[0]
		}
	}
	// With no store at or after it in its stage, n merges streams.
	if n.Name != "" && graph.CheckName("", n.Name) == nil {
		return n.Name
	}
	for n.Source == nil {
		n = n.Inputs[0].From
	}
	return n.Source.Topic + ".merged"
}

// Match reports whether the names are those that a plan gets after recorded metadata.
func (n *Names) Match(p *graph.Plan, recorded *Metadata) bool {
	now := AssignNames(p, recorded)
	return maps.Equal(n.Stores, now.Stores) && slices.Equal(n.Retired, now.Retired) &&
		slices.EqualFunc(n.Channels, now.Channels, func(a, b ChannelName) bool { return a.Name == b.Name && a.Topic == b.Topic })
}

// recordedNames returns the physical plan's names for its metadata.
func (p *Physical) recordedNames() *Names {
	n := *p.Names
	n.Subtopologies = nil
	for _, sub := range p.Subtopologies {
		n.Subtopologies = append(n.Subtopologies, sub.Name)
	}
	return &n
}

// ClockName returns the progress log's name for a task's scalar.
func (n *Names) ClockName(scalar string, partition int) string {
	return progress.Name("clock", n.Stores.Apply(scalar), partition)
}
