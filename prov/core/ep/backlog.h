/*
 * How many sends may wait for one peer.
 *
 * Past tx_attr->size a post gets -FI_EAGAIN, and so does an inject that cannot
 * go at once.  That paces a sender to a receiver that is working.  But the
 * receiver may be waiting for a message that the application has yet to post.
 * So when it has taken nothing for a while, more is accepted, a step at a time,
 * up to FI_WEFT_BACKLOG_LIMIT.
 */
#ifndef WEFT_EP_BACKLOG_H
#define WEFT_EP_BACKLOG_H

#include "base/common.h"

struct weft_backlog {
	size_t injected; /* bytes copied for the sends that wait */
	size_t ceiling;	 /* posts are accepted below this many bytes */
	/* The peer's op_count and credit.allowed when last looked at.  A change
	 * in either shows that it is receiving. */
	size_t op_count;
	uint64_t allowed;
	uint64_t since; /* when it was last seen receiving, or 0 */
};

struct weft_peer;

/* Whether a post that would be refused is accepted after all: 0, -FI_EAGAIN, or
 * -FI_ENOBUFS at the limit. */
int weft_backlog_admit(struct weft_peer *peer);

#endif
