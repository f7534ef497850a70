package types

// A Codec is a codec.Codec of one [Type], seen without it. It is safe for concurrent use.
type Codec interface {
	// Append appends the encoding of v to dst.
	Append(dst []byte, v Ptr) ([]byte, error)

	// Decode decodes all of data into v, whatever that held before. The result does not
	// point into data. After an error, v holds some value of the Type.
	Decode(data []byte, v Ptr) error
}
