/*
 * Where application threads sleep.  Take a ticket, check the condition and
 * arrange to be woken, then sleep with the ticket: a wake-up in between is not
 * lost.
 */
#ifndef WEFT_BASE_WAITER_H
#define WEFT_BASE_WAITER_H

#include "base/common.h"

#include <rdma/fi_eq.h>

struct weft_waiter {
	_Atomic uint32_t wakeups;
	enum fi_wait_obj kind;
	int fd; /* FI_WAIT_FD: readable from a wake-up until cleared */
	struct weft_relay *relay; /* FI_WAIT_MUTEX_COND */
};

/* -FI_ENOSYS for the kinds of wait object that are not offered. */
int weft_waiter_init(struct weft_waiter *waiter, enum fi_wait_obj kind);
void weft_waiter_destroy(struct weft_waiter *waiter);
/* Answers FI_GETWAIT and FI_GETWAITOBJ. */
int weft_waiter_control(const struct weft_waiter *waiter, int command,
			void *argument);

/* Whether the application can wait on it by itself, after fi_trywait. */
static inline bool weft_waiter_is_native(const struct weft_waiter *waiter)
{
	return waiter->fd >= 0 || waiter->relay;
}

static inline uint32_t weft_waiter_ticket(struct weft_waiter *waiter)
{
	return atomic_load(&waiter->wakeups);
}

/* May return early.  Returns whether a signal handler was the cause. */
bool weft_waiter_sleep(struct weft_waiter *waiter, uint32_t ticket,
		       uint64_t deadline);
void weft_waiter_wake(struct weft_waiter *waiter);
void weft_waiter_clear(struct weft_waiter *waiter);

#endif
