/*
 * Asymmetric memory barriers.  Where two sides each store a word and then load
 * the other's, the side that runs often needs only weft_barrier_light if the
 * side that runs seldom calls weft_barrier_heavy.  A process for which
 * weft_membarrier_register fails must use real fences.
 */
#ifndef WEFT_BASE_BARRIER_H
#define WEFT_BASE_BARRIER_H

#include "base/common.h"
#include "common/membarrier.h"

/* Returns false if the system call has since been denied.  A slow fallback
 * has then made the barrier, and the caller should stop relying on it. */
bool weft_barrier_heavy(enum weft_barrier_scope scope);

static inline void weft_barrier_light(void)
{
	atomic_signal_fence(memory_order_seq_cst);
}

#endif
