package task

import "encoding/binary"

// HasRecords reports whether a chunk holds anything but watermarks.
func HasRecords(chunk []byte) bool {
	_, n := binary.Uvarint(chunk[min(1, len(chunk)):])
	if n <= 0 || chunk[0] > chunkFormat {
		return true
	}
	for items := chunk[1+n:]; len(items) > 0; {
		head, n := binary.Uvarint(items)
		if kind := head % itemKinds; n <= 0 || kind != itemChannel && kind != itemProgress || head/itemKinds > uint64(len(items)-n) {
			return true
		}
		items = items[n+int(head/itemKinds):]
	}
	return false
}
