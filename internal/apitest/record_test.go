package apitest_test

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/millrace-streams/millrace"
)

func TestHeadersAsJSON(t *testing.T) {
	const text = `[["a","1"],["a",{"base64":"/w=="}]]`
	var headers millrace.Headers
	if err := json.Unmarshal([]byte(text), &headers); err != nil {
		t.Fatal(err)
	}
	last, _ := headers.Get("a")
	if again, err := json.Marshal(headers); err != nil || string(again) != text || last != "\xff" {
		t.Errorf("they come back as %s, %v, with the last value %q", again, err, last)
	}
	for _, wrong := range []string{`[["a"]]`, `[["a","1","2"]]`, `[null]`} {
		expectError(t, json.Unmarshal([]byte(wrong), &headers), "header 1 has")
	}

	// Extending the list for each header would copy 160 GB.
	many := "[" + strings.Repeat(`["a","1"],`, 100_000) + `["a","2"]]`
	err := json.Unmarshal([]byte(many), &headers)
	if last, _ := headers.Get("a"); err != nil || last != "2" {
		t.Errorf("the last of many headers is %q, %v", last, err)
	}
}
