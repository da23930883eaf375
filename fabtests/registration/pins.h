/* What this process has registered, with libibverbs or the `pinning` transport.
 */
#ifndef REGISTRATION_PINS_H
#define REGISTRATION_PINS_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>

struct pins {
	atomic_size_t calls;	   /* to register, refused ones too */
	atomic_size_t bytes, peak; /* registered now, and at most */

	/* Only the `pinning` transport knows these. */
	atomic_size_t on_demand, relaxed; /* such registrations */
	atomic_size_t bare;		  /* puts and gets without one */
	atomic_size_t visible, flushes;	  /* puts with WEFT_RMA_VISIBLE */
	atomic_size_t refused_from; /* if not 0, that call and later fail */
	atomic_size_t limit;	    /* if not 0, as RLIMIT_MEMLOCK */
	atomic_bool has_on_demand;
	atomic_bool full; /* it takes no frame */
};

/* The test program exports it. */
extern struct pins pins;

static inline void pins_add(struct pins *counts, size_t bytes)
{
	size_t now = atomic_fetch_add(&counts->bytes, bytes) + bytes;

	if (now > counts->peak)
		counts->peak = now;
}

#endif
