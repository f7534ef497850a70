package query

import (
	"context"
	"maps"
	"slices"

	"github.com/millrace-streams/millrace/internal/host"
	"github.com/millrace-streams/millrace/internal/tap"
)

// A Store describes one that can be queried.
type Store struct {
	Name string `json:"name"`

	// Kind is "key-value", "versioned", "window", "list" or "map".
	Kind string `json:"kind"`

	// KeyType and ValueType are the names of Go types.
	KeyType   string `json:"keyType"`
	ValueType string `json:"valueType"`

	// Partitions is zero until the instance knows it.
	Partitions int `json:"partitions"`

	// Replicated marks a global table or a broadcast store, of which each
	// partition is a whole copy.
	Replicated bool `json:"replicated"`
}

// An Instance is one process of an application.
type Instance struct {
	ID string `json:"id"`

	// URL is empty if the instance serves no queries.
	URL string `json:"url"`

	// Self marks the instance that has answered.
	Self bool `json:"self"`

	// Active and Standby are the partitions that it has of each store.
	Active  map[string][]int `json:"active"`
	Standby map[string][]int `json:"standby"`
}

// An Owner says where a key's rows are.
type Owner struct {
	Partition int        `json:"partition"`
	Active    Instance   `json:"active"`
	Standbys  []Instance `json:"standbys"`
}

// Stores returns the application's named stores, in the order of their names.
func Stores(ctx context.Context, app App) ([]Store, error) {
	stores, err := backendOf(app).stores(ctx)
	return stores, finish(ctx, err)
}

// Instances returns the application's instances.
func Instances(ctx context.Context, app App) ([]Instance, error) {
	instances, err := backendOf(app).instances(ctx)
	return instances, finish(ctx, err)
}

func (r *router) stores(context.Context) ([]Store, error) {
	stores := []Store{}
	for _, name := range slices.Sorted(maps.Keys(r.named)) {
		stores = append(stores, r.describe(r.named[name]))
	}
	return stores, nil
}

func (r *router) describe(s *store) Store {
	d := Store{Name: s.Name, Kind: string(s.Kind), KeyType: s.Key.String(), ValueType: s.Value.String(), Replicated: s.Placement == tap.Replicated}
	if layout, err := r.host.Assignment(); err == nil {
		d.Partitions = layout.Tasks[s.stage]
	}
	return d
}

func (r *router) instances(ctx context.Context) ([]Instance, error) {
	layout, err := r.layout(ctx)
	instances := []Instance{}
	for i := range layout.Instances {
		instances = append(instances, r.instance(&layout.Instances[i]))
	}
	return instances, err
}

func (r *router) instance(in *host.Instance) Instance {
	byStore := func(tasks []host.TaskID) map[string][]int {
		partitions := map[string][]int{}
		for name, s := range r.named {
			for _, id := range tasks {
				if id.Stage == s.stage {
					partitions[name] = append(partitions[name], id.Partition)
				}
			}
			slices.Sort(partitions[name])
		}
		return partitions
	}
	return Instance{ID: in.ID, URL: in.URL, Self: in.Self, Active: byStore(in.Active), Standby: byStore(in.Standby)}
}

func (e *errand) owner(key []byte) (*page, error) {
	home, err := e.store.home(key, e.partitions)
	if err != nil {
		return nil, err
	}
	active, standby := e.store.holders(e.layout, home, true)
	if len(active) == 0 {
		return nil, e.homeless(home)
	}
	owner := &Owner{Partition: home, Active: e.instance(active[0].Instance), Standbys: []Instance{}}
	for _, h := range standby {
		owner.Standbys = append(owner.Standbys, e.instance(h.Instance))
	}
	return &page{Owner: owner}, nil
}
