/*
 * Memory barriers.  Where two sides each store a word and then load the
 * other's, the side that runs often needs only weft_barrier_light if the side
 * that runs seldom calls weft_barrier_heavy.  A process for which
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

/*
 * Keeps the access of one RMA operation ahead of the next one's, as other cores
 * see them.  FI_FENCE and the RMA orders rely on it: a target that polls a flag
 * must find the data that was written before.  x86 keeps that order by itself.
 * On Arm a release is not enough, since later accesses may overtake it.
 */
static inline void weft_barrier_between_accesses(void)
{
#ifndef __x86_64__
	atomic_thread_fence(memory_order_acq_rel);
#endif
}

#endif
