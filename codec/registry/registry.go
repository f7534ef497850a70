// Package registry connects the codecs of packages avro, protobuf and jsonschema
// to a Confluent Schema Registry, or to one that speaks its protocol.
package registry

import (
	"crypto/tls"
	"log/slog"
	"time"

	"github.com/millrace-streams/millrace/codec/internal/confluent"
)

// Config says where a registry is, and how to use it.
type Config struct {
	// URLs are the registry's addresses, such as https://registry.example.com:8081.
	// When one is down or busy, the next is asked.
	URLs []string

	// Username and Password are for basic authentication.
	Username, Password string

	// TLS replaces the system's settings for https, as for a private authority or
	// a client certificate.
	TLS *tls.Config

	// EncryptedElsewhere says that something else, such as a service mesh, encrypts
	// the traffic. Without it, a password goes to another machine only over https.
	EncryptedElsewhere bool

	// NoRegister makes codecs look their schemas up instead of registering them.
	// One that is not there stops the job.
	NoRegister bool

	// UnknownIDsAreBadRecords leaves a record whose schema the registry does not
	// have to the failure policy. By default it stops the job, since a policy that
	// skips would otherwise skip all input when this is the wrong registry.
	UnknownIDsAreBadRecords bool

	// RetryFor is how long a codec waits for a registry that is down or busy
	// before it stops the job. The default is 15 s.
	RetryFor time.Duration

	// Logger gets a warning when a request has to be retried. The default is
	// [slog.Default].
	Logger *slog.Logger
}

// A Client reaches one registry. Any number of codecs may share it.
type Client struct{ handle }

type handle = confluent.Handle

// New returns a Client, without connecting. A mistake in the Config is reported
// with those of the topology that uses it.
func New(cfg Config) *Client {
	return &Client{confluent.Hide(confluent.NewClient(confluent.Config(cfg)))}
}
