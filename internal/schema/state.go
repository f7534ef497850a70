package schema

import "github.com/millrace-streams/millrace/internal/types"

type twoForms interface{ ForState() types.Codec }

// ForState returns the form of a codec that reads what an earlier version of its
// type wrote, where a field that has been added since is zero. On a topic, a
// missing field may be an error instead. Most codecs have only one form.
func ForState(codec types.Codec) types.Codec {
	if c, ok := codec.(twoForms); ok {
		return c.ForState()
	}
	return codec
}

// AddForeignCheck records a store's codec as it is before [ForState], if that
// changes it. Rows that another program wrote are no earlier version of the type,
// so a field that they lack must not pass for a new one.
func (c *Catalog) AddForeignCheck(store string, t *types.Type, codec types.Codec) {
	if _, ok := codec.(twoForms); !ok {
		return
	}
	if c.foreign == nil {
		c.foreign = map[string]func([]byte) error{}
	}
	c.foreign[store] = func(value []byte) error { return codec.Decode(value, t.New()) }
}

// ForeignCheck returns what checks another program's value for a store, or nil if
// the store's codec is check enough.
func (c *Catalog) ForeignCheck(store string) func(value []byte) error { return c.foreign[store] }
