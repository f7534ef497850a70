package task

// FindOrigin returns the id that a source partition has in origins, or is to get
// there. That is its [OriginID], unless another partition has taken that, as is
// likely among 100,000 files.
func FindOrigin(origins map[uint32]Origin, topic, partition string) uint32 {
	for id := OriginID(topic, partition); ; id = max(1, id+1) {
		if o, taken := origins[id]; !taken || o.Topic == topic && o.Partition == partition {
			return id
		}
	}
}
