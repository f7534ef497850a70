//go:build !linux && !darwin

package recovery

func networkFileSystem(string) string { return "" }
