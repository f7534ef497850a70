package join

import (
	"errors"
	"testing"

	"github.com/millrace-streams/millrace/internal/task"
	"github.com/millrace-streams/millrace/internal/types"
)

// Repartition topics hold these bytes, so they never change.
func TestAnswersKeepTheirEncoding(t *testing.T) {
	text := types.Of[string]()
	answers := answerOf(text, text)
	c, err := answers.codec(nil)
	if err != nil {
		t.Fatal(err)
	}
	answer, decoded := answers.New(), answers.New()
	for _, tc := range []struct {
		row    *string
		header answerHeader
		want   string
	}{
		{new("row"), answerHeader{Time: 5, First: true}, "fk\x0a\x01row\x00\x00\x00\x09"},
		{nil, answerHeader{Last: true}, "fk\x00\x00\x00\x00\x00\x0a"},
		{new(""), answerHeader{Time: -1}, "fk\x01\x01\x00\x00\x00\x08"},
	} {
		answers.set(answer, types.Ptr(new("fk")), types.Ptr(tc.row), tc.header)
		if got, err := c.Append(nil, answer); string(got) != tc.want || err != nil {
			t.Errorf("%v is encoded as %q, %v; want %q", answers.Any(answer), got, err, tc.want)
		}
		if err := c.Decode([]byte(tc.want), decoded); answers.Any(decoded) != answers.Any(answer) || err != nil {
			t.Errorf("%q is decoded as %v, %v; want %v", tc.want, answers.Any(decoded), err, answers.Any(answer))
		}
	}
	if err := c.Decode([]byte("fk\x00\x00\x00\x08"), decoded); !errors.Is(err, task.ErrTrailer) {
		t.Errorf("an answer with no time gives %v", err)
	}
}
