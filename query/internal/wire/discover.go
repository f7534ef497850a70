package wire

// A Store describes one that can be queried.
type Store struct {
	Name       string `json:"name"`
	Kind       string `json:"kind"`
	KeyType    string `json:"keyType"`
	ValueType  string `json:"valueType"`
	Partitions int    `json:"partitions"`
	Replicated bool   `json:"replicated"`
}

// An Instance is one process of an application.
type Instance struct {
	ID      string           `json:"id"`
	URL     string           `json:"url"`
	Self    bool             `json:"self"`
	Active  map[string][]int `json:"active"`
	Standby map[string][]int `json:"standby"`
}

// An Owner says where a key's rows are.
type Owner struct {
	Partition int        `json:"partition"`
	Active    Instance   `json:"active"`
	Standbys  []Instance `json:"standbys"`
}

// A Listing is the response of /v1/stores or /v1/instances.
type Listing struct {
	Stores    []Store    `json:"stores,omitzero"`
	Instances []Instance `json:"instances,omitzero"`
}
