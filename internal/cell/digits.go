package cell

import (
	"encoding/binary"
	"math/bits"
)

var powersOfTen = [...]uint64{1, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9}

// Digits returns the value of the decimal digits that start at text[i], and where they
// end. More than 19 may overflow it.
func Digits(text string, i int) (n uint64, end int) {
	const eachByte = 0x0101010101010101
	// Taking eight bytes at a time spares a branch that the number's length decides.
	for ; i+8 <= len(text); i += 8 {
		w := binary.LittleEndian.Uint64([]byte(text[i:i+8])) ^ '0'*eachByte
		count := bits.TrailingZeros64((w|(w+(0x80-10)*eachByte))&(0x80*eachByte)) / 8
		w <<= uint(64 - 8*count)
		w = (w * (10<<8 + 1) >> 8) & 0x00ff00ff00ff00ff
		w = (w * (100<<16 + 1) >> 16) & 0x0000ffff0000ffff
		if n = n*powersOfTen[count] + w*(10000<<32+1)>>32; count < 8 {
			return n, i + count
		}
	}
	for ; i < len(text) && text[i]-'0' <= 9; i++ {
		n = n*10 + uint64(text[i]-'0')
	}
	return n, i
}
