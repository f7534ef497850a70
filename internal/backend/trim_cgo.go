//go:build linux && cgo

package backend

/*
#include <malloc.h>

static void trim_arenas(void) {
#ifdef __GLIBC__
	malloc_trim(0);
#endif
}
*/
import "C"

func trim() { C.trim_arenas() }
