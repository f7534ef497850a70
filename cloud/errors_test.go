package cloud

import (
	"errors"
	"io"
	"io/fs"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/container"
	"gocloud.dev/blob/azureblob"
	"gocloud.dev/blob/gcsblob"
	"gocloud.dev/gcp"
)

// A reply answers every request within the process. With no status, it is a name that
// does not resolve.
type reply struct {
	status int
	code   string // Azure's
}

func (r reply) RoundTrip(req *http.Request) (*http.Response, error) {
	if r.status == 0 {
		return nil, &net.OpError{Op: "dial", Net: "tcp", Err: &net.DNSError{Err: "no such host", Name: "account.example", IsNotFound: true}}
	}
	return &http.Response{StatusCode: r.status, Header: http.Header{"X-Ms-Error-Code": {r.code}}, Body: io.NopCloser(strings.NewReader("")), Request: req}, nil
}

func onGoogle(t *testing.T, r reply) bucket {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(r.status) }))
	t.Cleanup(server.Close)
	t.Setenv("STORAGE_EMULATOR_HOST", server.Listener.Addr().String()) // which also keeps the client from looking for credentials
	b, err := gcsblob.OpenBucket(t.Context(), &gcp.HTTPClient{Client: *server.Client()}, "bucket", nil)
	must(t, err)
	return bucket{b}
}

func onAzure(t *testing.T, r reply) bucket {
	client, err := container.NewClientWithNoCredential("http://127.0.0.1:1/account/bucket", &container.ClientOptions{
		ClientOptions: azcore.ClientOptions{Transport: &http.Client{Transport: r}, Retry: policy.RetryOptions{MaxRetries: -1}},
	})
	must(t, err)
	b, err := azureblob.OpenBucket(t.Context(), client, nil)
	must(t, err)
	return bucket{b}
}

func TestOnlyAMissingObjectIsReportedMissing(t *testing.T) {
	for name, c := range map[string]struct {
		open            func(*testing.T, reply) bucket
		reply           reply
		missing, denied bool
	}{
		"Google's 404":        {onGoogle, reply{status: 404}, true, false},
		"Google's 403":        {onGoogle, reply{status: 403}, false, true},
		"Azure's 404":         {onAzure, reply{404, "BlobNotFound"}, true, false},
		"Azure's 403":         {onAzure, reply{403, "AuthorizationPermissionMismatch"}, false, true},
		"Azure's DNS failing": {onAzure, reply{}, false, false},
	} {
		t.Run(name, func(t *testing.T) {
			b := c.open(t, c.reply)
			defer func() { must(t, b.Close()) }()
			_, got := b.Get(t.Context(), "blob")
			_, listed := b.List(t.Context())
			for _, err := range []error{got, listed} {
				if err == nil || errors.Is(err, fs.ErrNotExist) != c.missing || errors.Is(err, fs.ErrPermission) != c.denied {
					t.Errorf("got %v", err)
				}
			}
			if err := b.Delete(t.Context(), "blob"); (err == nil) != c.missing {
				t.Errorf("Delete gives %v", err)
			}
		})
	}
}
