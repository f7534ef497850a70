package cloud

import (
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/http"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"gocloud.dev/gcerrors"
	"google.golang.org/api/googleapi"
)

// translate marks the errors that another try would not mend.
//
// A missing object is taken for a damaged checkpoint, so the drivers' word for it
// is not enough. They also say NotFound of Google's refusals, of an Azure host that
// does not resolve, and of an S3 object that is archived or in another region.
func translate(err error) error {
	code, status := gcerrors.Code(err), statusOf(err)
	switch _, unreached := errors.AsType[*net.DNSError](err); {
	case unreached:
		return fmt.Errorf("%w; check the name of the account or endpoint, and this machine's DNS", err)
	case code == gcerrors.PermissionDenied, status == http.StatusForbidden, status == http.StatusUnauthorized:
		return fmt.Errorf("%w: %w; check the credentials and their rights", fs.ErrPermission, err)
	case code == gcerrors.NotFound && (status == http.StatusNotFound || status == 0):
		return fmt.Errorf("%w: %w", fs.ErrNotExist, err)
	case code == gcerrors.FailedPrecondition:
		return fmt.Errorf("%w: %w", fs.ErrExist, err)
	}
	return err
}

// statusOf returns the HTTP status that caused an error, or 0.
func statusOf(err error) int {
	if google, ok := errors.AsType[*googleapi.Error](err); ok {
		return google.Code
	}
	if azure, ok := errors.AsType[*azcore.ResponseError](err); ok {
		return azure.StatusCode
	}
	var amazon interface{ HTTPStatusCode() int }
	if errors.As(err, &amazon) {
		return amazon.HTTPStatusCode()
	}
	return 0
}
