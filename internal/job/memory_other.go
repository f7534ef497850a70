//go:build !linux

package job

import "errors"

func fromResourceLimits() (uint64, error) { return 0, errors.ErrUnsupported }
