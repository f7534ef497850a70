package codec

import (
	"github.com/millrace-streams/millrace/internal/coding"
	"github.com/millrace-streams/millrace/internal/types"
)

// Migrate returns a codec for a store whose values were once of type Old. When
// a job starts from state that was saved that way, every value is converted,
// once. From then on the result is the codec to, so it can stay in the program.
//
// A nil from or to stands for that type's [State] codec. To migrate from any of
// several types, pass one Migrate as the to of another. convert may be called
// more than once for a value.
func Migrate[Old, New any](from Codec[Old], to Codec[New], convert func(Old) (New, error)) Codec[New] {
	m := coding.Migration{Old: types.Of[Old](), New: types.Of[New](), From: coding.Erase(from), To: coding.Erase(to)}
	if convert != nil {
		m.Convert = func(old, v types.Ptr) (err error) {
			*(*New)(v), err = convert(*(*Old)(old))
			return err
		}
	}
	return coding.NewTyped[New](m.New, m.Codec())
}
