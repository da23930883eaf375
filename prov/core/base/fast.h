/*
 * The fast paths.  Each handles a common case, or gives up with nothing
 * changed. The slow path beside it handles every case, so any of them can be
 * left out: the tests build a provider with -DWEFT_FAST_OFF=WEFT_FAST_ALL.
 *
 * A path is here because a measurement defends it.  docs/performance.md has the
 * figures.
 */
#ifndef WEFT_BASE_FAST_H
#define WEFT_BASE_FAST_H

#include "base/common.h"

enum weft_fast_path {
	/* msg/fast.h */
	WEFT_FAST_SEND = 1 << 0, /* an eager send, straight to the transport */
	WEFT_FAST_POST = 1 << 1, /* posting a plain receive, in order */
	WEFT_FAST_UNEXPECTED = 1 << 2, /* or completing it from that queue */
	WEFT_FAST_DELIVER = 1 << 3,    /* a message that finds such a receive */
	/* rma/fast.h */
	WEFT_FAST_MAPPED = 1 << 4, /* an access to a peer's mapped memory */
	/* a short request, straight to the transport */
	WEFT_FAST_REQUEST = 1 << 5,
	WEFT_FAST_TARGET = 1 << 6, /* serving one that needs no completion */
	/* Both: a run of short frames, checked and counted once. */
	WEFT_FAST_CELLS = 1 << 7,
	/* fabric/cq_read.c: reading a queue that has one endpoint. */
	WEFT_FAST_CQ = 1 << 8,
	/* msg/fast.h: the short messages of a collective. */
	WEFT_FAST_COLLECTIVE = 1 << 9,
	/* coll/run.c: a call like the last, which takes the same steps. */
	WEFT_FAST_REPEAT = 1 << 10,
	/* ep/cells.h: a short frame, written with no call to the transport. */
	WEFT_FAST_RING = 1 << 11,
	/* base/lock.h: entering without the mutex. */
	WEFT_FAST_BIAS = 1 << 12,
	WEFT_FAST_ALL = (1 << 13) - 1,
};

#ifndef WEFT_FAST_OFF
#define WEFT_FAST_OFF 0
#endif

WEFT_INLINE bool weft_fast(enum weft_fast_path path)
{
	return !(path & (WEFT_FAST_OFF));
}

#endif
