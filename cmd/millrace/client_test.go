package main

import (
	"strings"
	"testing"
)

// connect only prepares a client, so nothing is dialled.
func TestTheTokenIsNotSentInTheClear(t *testing.T) {
	t.Setenv("MILLRACE_SERVER_TOKEN", "sesame")
	for r, refused := range map[client]bool{
		{url: "other.example:7070"}:                           true,
		{url: "http://192.0.2.1:7070"}:                        true,
		{url: "other.example:7070", encryptedElsewhere: true}: false,
		{url: "https://other.example:7070"}:                   false,
		{url: "localhost:7070"}:                               false,
	} {
		if err := (&cli{client: r}).connect(false); (err != nil) != refused || refused && !strings.Contains(err.Error(), "--encrypted-elsewhere") {
			t.Errorf("%+v: got %v", r, err)
		}
	}
}
