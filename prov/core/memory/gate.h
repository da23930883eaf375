/*
 * A page that the owner of mapped regions shares with one holder.  The holder
 * sets `inside` and then reads `revocations`; the owner adds to `revocations`,
 * runs a heavy barrier, and waits for the holder to come out.  A holder that is
 * behind with revocations uses frames.
 */
#ifndef WEFT_MEMORY_GATE_H
#define WEFT_MEMORY_GATE_H

#include "base/common.h"

#define WEFT_GATE_EMPTY FI_KEY_NOTAVAIL
/* Above its count, `revocations` has a bit that keeps the holder out for a
 * moment, and then a count of remaps: see remap.h. */
#define WEFT_GATE_HELD (UINT64_C(1) << 44)
#define WEFT_GATE_REMAP (UINT64_C(1) << 45)

enum {
	WEFT_GATE_TALLIES = 64
};

struct weft_gate {
	/* of mappings, so far; the owner writes it */
	_Atomic uint64_t revocations;
	/* the key of the region being accessed, or WEFT_GATE_EMPTY; the holder
	 * writes it */
	_Atomic uint64_t inside;
	/* of writes to regions that have a counter: see base/tally.h */
	_Alignas(2 *
		 WEFT_CACHE_LINE) _Atomic uint64_t tallies[WEFT_GATE_TALLIES];
};

static inline bool weft_gate_is_inside(const struct weft_gate *gate,
				       uint64_t key)
{
	/* Acquire: pairs with the release in weft_gate_leave. */
	return atomic_load_explicit(&gate->inside, memory_order_acquire) == key;
}

#endif
