//go:build !linux

package backend

import "os"

func adviseRandom(*os.File) {}

func adviseWillNeed(_ *os.File, _, _ int64) {}
