package kafka

import (
	"cmp"
	"maps"
	"slices"
	"strconv"

	"github.com/millrace-streams/millrace/internal/graph"
	"github.com/millrace-streams/millrace/internal/schema"
)

// Names are what an application calls its parts in Kafka. A part gets its name once,
// and keeps it through every edit, wherever in the topology it then stands.
type names struct {
	Channels []channelName `json:"lanes"` // in the order of the plan's links and their channels

	// Retired are the names of former channels, whose watermarks are still in the ledger.
	Retired []string `json:"retired,omitempty"`

	// Stores has the first name of each store that an edit has renamed.
	Stores graph.Renames `json:"stores,omitempty"`

	// Units are the names of the last layout's, and Changelogs its topics.
	Units      []string `json:"units"`
	changelogs map[string]string
}

type channelName struct {
	Name string `json:"name"`

	// Topic is the name in its repartition topic's, should it need one.
	Topic string `json:"topic"`
	graph.Ends
}

// nameParts returns the names for a plan that follows a recorded catalog.
func nameParts(p *graph.Plan, recorded *catalog) *names {
	recorded = recorded.renamedFor(p)
	earlier := cmp.Or(recorded.Names, &names{Channels: positionalNames(p, recorded)})
	n := &names{Stores: earlier.Stores, Units: earlier.Units, changelogs: recorded.Topics}
	for _, l := range p.Links {
		for _, channel := range l.Channels {
			n.Channels = append(n.Channels, channelName{Ends: p.Ends(l, channel)})
		}
	}
	unclaimed := slices.Clone(earlier.Channels)
	for _, fits := range []func(now, earlier graph.Ends) bool{graph.Ends.Equal, graph.Ends.Continues} {
		for i := range n.Channels {
			channel := &n.Channels[i]
			if j := slices.IndexFunc(unclaimed, func(old channelName) bool { return fits(channel.Ends, old.Ends) }); j >= 0 && channel.Name == "" {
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
func (n *names) nameNewChannels(p *graph.Plan, earlier *names) {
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

// positionalNames returns those that a catalog of format 1 had without recording
// them, given that the edit since has only added inputs.
func positionalNames(p *graph.Plan, recorded *catalog) (channels []channelName) {
	if recorded.Shape == "" {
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
			channels = append(channels, channelName{name, topic, p.Ends(l, channel)})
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

// follow reports whether the names are those that a plan gets after a recorded catalog.
func (n *names) follow(p *graph.Plan, recorded *catalog) bool {
	now := nameParts(p, recorded)
	return maps.Equal(n.Stores, now.Stores) && slices.Equal(n.Retired, now.Retired) &&
		slices.EqualFunc(n.Channels, now.Channels, func(a, b channelName) bool { return a.Name == b.Name && a.Topic == b.Topic })
}

// recordedNames returns the blueprint's names for its catalog.
func (b *blueprint) recordedNames() *names {
	n := *b.names
	n.Units = nil
	for _, u := range b.units {
		n.Units = append(n.Units, u.name)
	}
	return &n
}

// renamedFor returns the catalog with its stores under the names that a plan has for them.
func (c *catalog) renamedFor(p *graph.Plan) *catalog {
	renames := p.Renames(c.Lineage)
	if len(renames) == 0 {
		return c
	}
	renamed, n := *c, *c.Names
	renamed.Names, renamed.Stores = &n, map[string]string{}
	renamed.Lineage, renamed.Schemas = schema.Rename(c.Lineage, renames.Apply), schema.RenameStores(c.Schemas, renames.Apply)
	for name, kind := range c.Stores {
		renamed.Stores[renames.Apply(name)] = kind
	}
	n.Stores, n.Channels = graph.Renames{}, nil
	maps.Copy(n.Stores, c.Names.Stores)
	for from, to := range renames {
		n.Stores[to] = c.Names.Stores.Apply(from)
		delete(n.Stores, from)
	}
	for _, channel := range c.Names.Channels {
		channel.Ends = channel.Renamed(renames)
		n.Channels = append(n.Channels, channel)
	}
	return &renamed
}

// clockName returns the ledger's name for a task's scalar.
func (n *names) clockName(scalar string, partition int) string {
	return indexed("clock", n.Stores.Apply(scalar), partition)
}
