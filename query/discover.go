package query

import (
	"context"

	"github.com/millrace-streams/millrace/query/internal/route"
	"github.com/millrace-streams/millrace/query/internal/wire"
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
	found, err := route.Stores(ctx, app)
	stores := make([]Store, len(found))
	for i, s := range found {
		stores[i] = Store(s)
	}
	return stores, err
}

// Instances returns the application's instances.
func Instances(ctx context.Context, app App) ([]Instance, error) {
	found, err := route.Instances(ctx, app)
	return instancesOf(found), err
}

func instancesOf(found []wire.Instance) []Instance {
	instances := make([]Instance, len(found))
	for i, in := range found {
		instances[i] = Instance(in)
	}
	return instances
}

func owner(ctx context.Context, r route.Reader, key any) (Owner, error) {
	o, err := r.Owner(ctx, key)
	if err != nil {
		return Owner{}, err
	}
	return Owner{o.Partition, Instance(o.Active), instancesOf(o.Standbys)}, nil
}
