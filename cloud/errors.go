package cloud

import (
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/http"
	"slices"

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
	case isMistake(status, err):
		return fmt.Errorf("%w: %w; check the URL's region and other settings", fs.ErrInvalid, err)
	}
	return err
}

// isMistake reports whether the server refused a request for its form. S3 also gives
// status 400 to an upload that stalls, and to a token that is about to be renewed.
func isMistake(status int, err error) bool {
	var amazon interface{ ErrorCode() string }
	if errors.As(err, &amazon) && slices.Contains([]string{"RequestTimeout", "IncompleteBody", "BadDigest", "ExpiredToken"}, amazon.ErrorCode()) {
		return false
	}
	return slices.Contains([]int{http.StatusMovedPermanently, http.StatusBadRequest, http.StatusMethodNotAllowed, http.StatusNotImplemented}, status)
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
