//go:build !linux

package backend

func (diskFile) adviseRandom() {}

func (diskFile) WillNeed(_, _ int64) {}

func (diskFile) ReadCached([]byte, int64) (done, cold bool) { return false, false }
