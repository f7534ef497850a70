package confluent

import (
	"cmp"
	"errors"
)

// A Handle hides a Client in a public type, which embeds it.
type Handle struct{ c *Client }

// Hide returns the Handle of c.
func Hide(c *Client) Handle { return Handle{c} }

func (h Handle) client() *Client { return h.c }

// Of returns the Client in a registry.Client, or nil if that is nil.
func Of[H interface{ client() *Client }](public *H) *Client {
	if public == nil {
		return nil
	}
	return cmp.Or((*public).client(), &Client{mistake: errors.New("the Registry is a zero Client; make it with registry.New")})
}
