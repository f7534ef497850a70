package checkpoint

import (
	"errors"
	"fmt"
	"net/url"
	"path/filepath"
	"strings"
)

// At returns the Storage at a path or a file:// URL.
func At(location string) (Storage, error) {
	if location == "" {
		return nil, errors.New("the location is empty; name a directory")
	}
	if !strings.Contains(location, "://") {
		return Dir(location), nil
	}
	u, err := url.Parse(location)
	if err != nil || u.Scheme != "file" || u.Host != "" && u.Host != "localhost" {
		return nil, fmt.Errorf("%s is not a location that can be opened; use a path, or file:///an/absolute/path", location)
	}
	return Dir(filepath.FromSlash(u.Path)), nil
}
