package millrace

import (
	"bytes"
	"encoding/json"
	"unicode/utf8"
)

// Verbatim is bytes that are usually text. In JSON it is a string if it is
// valid UTF-8, and otherwise {"base64": "..."}, so that no byte is lost.
type Verbatim string

type notText struct {
	Base64 []byte `json:"base64"`
}

// MarshalJSON implements [json.Marshaler].
func (v Verbatim) MarshalJSON() ([]byte, error) {
	if utf8.ValidString(string(v)) {
		return json.Marshal(string(v))
	}
	return json.Marshal(notText{[]byte(v)})
}

// UnmarshalJSON implements [json.Unmarshaler].
func (v *Verbatim) UnmarshalJSON(data []byte) error {
	if !bytes.HasPrefix(bytes.TrimSpace(data), []byte("{")) {
		return json.Unmarshal(data, (*string)(v))
	}
	var raw notText
	err := json.Unmarshal(data, &raw)
	*v = Verbatim(raw.Base64)
	return err
}
