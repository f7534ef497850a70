//go:build !linux

package types

import "unsafe"

// PreferHugePages does nothing on this system.
func PreferHugePages(unsafe.Pointer, uintptr) {}
