/*
 * The body of fi_inject and its kin.  One word for a ring with room calls
 * nothing, and so needs no stack frame.  Each other case is a function apart.
 */
#ifndef WEFT_FABRIC_INJECT_H
#define WEFT_FABRIC_INJECT_H

#include "fabric/data.h"

#define WEFT_INJECT_PARAMETERS                                                 \
	struct weft_ep *ep, const void *bytes, size_t length, uint64_t data,   \
		fi_addr_t to, uint64_t tag
#define WEFT_INJECT_ARGUMENTS ep, bytes, length, data, to, tag

/* Defines `name`, which takes WEFT_INJECT_PARAMETERS. */
#define WEFT_INJECTOR(name, kind)                                              \
	static WEFT_NOINLINE ssize_t name##_locked(WEFT_INJECT_PARAMETERS)     \
	{                                                                      \
		return weft_ep_send_locked(ep, (kind) | FI_INJECT,             \
					   (struct weft_send){.to = to,        \
							      .tag = tag,      \
							      .data = data},   \
					   bytes, length);                     \
	}                                                                      \
	static WEFT_NOINLINE ssize_t name##_with_mutex(WEFT_INJECT_PARAMETERS) \
	{                                                                      \
		weft_lock_enter_slow(&ep->lock);                               \
		return name##_locked(WEFT_INJECT_ARGUMENTS);                   \
	}                                                                      \
	WEFT_INLINE ssize_t name(WEFT_INJECT_PARAMETERS)                       \
	{                                                                      \
		struct weft_peer *peer;                                        \
                                                                               \
		if (unlikely(!weft_lock_enter_fast(&ep->lock)))                \
			return name##_with_mutex(WEFT_INJECT_ARGUMENTS);       \
		if (unlikely(length != sizeof(uint64_t)))                      \
			return name##_locked(WEFT_INJECT_ARGUMENTS);           \
		peer = weft_ep_peer(ep, to);                                   \
		if (unlikely(!weft_may_inject_cell(ep, peer, bytes, length)))  \
			return name##_locked(WEFT_INJECT_ARGUMENTS);           \
		if (unlikely(weft_inject_cell(peer, kind, tag, data, bytes,    \
					      length)))                        \
			return weft_ep_announce_locked(peer);                  \
		weft_lock_leave_fast(&ep->lock);                               \
		return 0;                                                      \
	}

#endif
