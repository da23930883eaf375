/*
 * Rkeys that map a file of the application's, where Weft's heap has none.
 *
 * The target names the file, and passes it if it can.  An initiator that will
 * not map it asks again with WEFT_WIRE_NO_FILE, as for ordinary memory.
 */
#ifndef WEFT_RMA_RKEY_FILE_H
#define WEFT_RMA_RKEY_FILE_H

#include "ep/ep.h"
#include "memory/window.h"

/* A file of a peer's that an endpoint has mapped, for one or more rkeys. */
struct weft_peer_file {
	struct weft_keyed keyed; /* by inode */
	struct weft_window window;
	size_t users;
};

/* The target's steps.  The first returns 0 if the region seems to be a file's,
 * -FI_EAGAIN if it is too soon to look, and otherwise -FI_EOPNOTSUPP. */
int weft_rkey_file_consider(const struct weft_peer *peer, struct weft_mr *mr);
/* With the peer's gate.  Returns a descriptor to pass on and close, or -1. */
int weft_rkey_file_offer(struct weft_mr *mr, struct weft_gate *gate,
			 struct weft_extent *extent);

/* The initiator's.  Both count a user of the file, or return NULL.  The first
 * is for a segment of the peer's heap, and fills in extent->file. */
struct weft_peer_file *weft_peer_file_of_heap(struct weft_ep *ep, int fd,
					      struct weft_extent *extent);
struct weft_peer_file *
weft_peer_file_of_offer(struct weft_peer *peer, int fd,
			const struct weft_extent *extent);
void weft_peer_file_put(struct weft_ep *ep, struct weft_peer_file *file);

/* What a mapping needs for libfabric's remote rights. */
int weft_protection_for(uint64_t rights);

#endif
