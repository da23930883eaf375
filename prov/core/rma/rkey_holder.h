/* The target's side of rkeys: answering requests for them, and remembering
 * which peers hold one.  rkey_cache.h has the initiator's side. */
#ifndef WEFT_RMA_RKEY_HOLDER_H
#define WEFT_RMA_RKEY_HOLDER_H

#include "rma/mr_ref.h"

/* A peer that has asked for a region's rkey, whatever the answer was. */
struct weft_rkey_holder {
	struct weft_peer *peer;
	/* NULL once it can access the region no more */
	struct weft_mr_ref *mr_ref;
	bool native;  /* it was given the transport's key */
	bool mapped;  /* or a mapping */
	bool barrier; /* WEFT_BARRIER_HOST reaches its process */
	/* It keeps its word of the gate until RKEY_RELEASE. */
	struct weft_tally tally;
	LIST_ENTRY(weft_rkey_holder) ref_link;
	struct weft_keyed peer_link; /* until its RKEY_RELEASE */
};

void weft_rkey_on_request(struct weft_peer *peer,
			  const struct weft_frame *frame);

void weft_rkey_on_release(struct weft_peer *peer,
			  const struct weft_frame *frame);
/* It can access the region no more. */
void weft_rkey_holder_unlink(struct weft_rkey_holder *holder);
/* Forgets what a lost peer held. */
void weft_rkey_holder_abandon(struct weft_peer *peer);

#endif
