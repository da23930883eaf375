/*
 * What the members of a scalable endpoint share: a name, and the sockets that
 * listen on it.  Each member is a whole endpoint with a lock, peers and
 * connections of its own.  A caller says which one it wants, and its socket is
 * passed on to that.
 */
#ifndef WEFT_EP_SCALABLE_H
#define WEFT_EP_SCALABLE_H

#include "cm/acceptor.h"
#include "ep/ep.h"

/* The acceptor's mutex guards it. */
struct weft_scalable {
	struct weft_acceptor acceptor;
	struct weft_name src_addr; /* the address asked for, if any */
	atomic_bool in_use;	   /* a member has been enabled */
	struct weft_ep *members[WEFT_MEMBER_MAX];
	/* It has a receive context, or is enabled and so may be called back. */
	atomic_bool callable[WEFT_MEMBER_MAX];
};

/* It starts zeroed.  weft_acceptor_destroy undoes this. */
int weft_scalable_init(struct weft_scalable *scalable,
		       struct weft_domain *domain, char *why);
/* Takes the address and the auth_key that a member was opened with. */
void weft_scalable_take_name(struct weft_scalable *scalable,
			     const struct weft_ep *ep);
/* Gives up its address for another.  Returns false once a member is enabled. */
bool weft_scalable_rename(struct weft_scalable *scalable,
			  const struct weft_name *name);
/* A member has been initialised, or has no peers left and is closing. */
void weft_scalable_enter(struct weft_ep *ep);
void weft_scalable_leave(struct weft_ep *ep);

#endif
