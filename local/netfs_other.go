//go:build !linux && !darwin

package local

func networkFileSystem(string) string { return "" }
