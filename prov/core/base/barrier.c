#include "base/barrier.h"

bool weft_barrier_heavy(enum weft_barrier_scope scope)
{
	if (weft_membarrier(scope))
		return true;
	weft_nap(WEFT_STORE_DRAIN_TIME);
	return false;
}
