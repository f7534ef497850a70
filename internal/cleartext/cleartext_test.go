package cleartext_test

import (
	"testing"

	"github.com/millrace-streams/millrace/internal/cleartext"
)

func TestExposed(t *testing.T) {
	for address, want := range map[string]bool{
		"http://localhost:7070": false, "http://LOCALHOST": false, "http://127.0.0.2:1/path": false, "http://[::1]:1": false,
		"http://:7070": false, "http://0.0.0.0:7070": false, "https://other.example": false,
		"http://other.example": true, "HTTP://other.example": true, "http://192.0.2.1:1": true, "http://[2001:db8::1]:1": true,
		"http://localhost.example": true, "http://127.0.0.1.example": true, "http://localhost@other.example": true,
	} {
		if got := cleartext.Exposed(address); got != want {
			t.Errorf("%s: got %v", address, got)
		}
	}
}
