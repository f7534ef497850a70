package state

// The kinds of the stores that can be read without their operator.
const (
	KeyValueKind  = "key-value"
	VersionedKind = "versioned"
)

// DecodeRow decodes a saved row of a [Map], whose key comes without the ID.
func DecodeRow[K comparable, V any](schema Schema[K, V], key, value []byte) (k K, v Maybe[V], time int64, err error) {
	defer Recover(&err)
	sp := &space{name: schema.Name}
	k, _ = decodeKey(sp, &schema.Order, key)
	row := decodeRow(sp, schema.Codec, value)
	return k, Just(row.Value), row.Time, nil
}

// DecodeVersion is [DecodeRow] for a [Versioned] store.
func DecodeVersion[K comparable, V any](schema Schema[K, V], key, value []byte) (k K, v Maybe[V], time int64, err error) {
	defer Recover(&err)
	sp := &space{name: schema.Name}
	k, key = decodeKey(sp, &schema.Order, key)
	time, _ = decodeKey(sp, &TimeOrder, key)
	return k, decodeValue(sp, MaybeCodec[V]{schema.Codec}, value), time, nil
}
