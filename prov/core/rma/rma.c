/* How the initiator's operations are made, completed and cancelled. */
#include "rma/rma.h"

#include <inttypes.h>

#include "base/log.h"
#include "ep/completion.h"
#include "ep/frame.h"
#include "ep/queue.h"
#include "rma/native_atomic.h"
#include "rma/rkey_holder.h"
#include "rma/target.h"

static const char *refusal(const struct weft_op *op, int status)
{
	if (status == -FI_ENOKEY)
		return "the target has no region with that key";
	if (status == -FI_EACCES)
		return "the access is outside the region or beyond its rights";
	if (status == -FI_EINVAL && op->flags & FI_ATOMIC)
		return "the target is not aligned for the datatype";
	return fi_strerror(-status);
}

static WEFT_NOINLINE void report_error(struct weft_op *op, int status)
{
	struct weft_peer *peer = op->peer;
	char why[WEFT_REASON_SIZE];

	if (status != -FI_ECANCELED)
		peer->rma.error = peer->ep->tx.rma_error = status;
	if (status == -FI_ECANCELED || status == peer->error) {
		weft_complete_tx_error(op, status, NULL);
		return;
	}
	weft_explain(why, 0, "key 0x%" PRIx64, op->rma.key);
	/* A run of injects keeps only the first one's address. */
	if (!op->merged)
		weft_append(why, sizeof(why), ", address 0x%" PRIx64,
			    op->rma.address);
	weft_append(why, sizeof(why), ": %s", refusal(op, status));
	weft_warn("%s", why);
	weft_complete_tx_error(op, status, why);
}

WEFT_INLINE void report(struct weft_op *op, int status)
{
	if (likely(!status))
		weft_complete_tx_op(op->peer->ep, op);
	else
		report_error(op, status);
}

static WEFT_NOINLINE void complete_piece(struct weft_op *group, int status)
{
	if (!group->status)
		group->status = status;
	if (--group->parts)
		return;
	if (group->flags & WEFT_OWNED && !group->status)
		weft_complete_owned_tx(group, 0, NULL);
	else
		report(group, group->status);
	weft_op_free(group->peer->ep, group);
}

static void complete(struct weft_op *op, int status)
{
	if (unlikely(op->parent))
		complete_piece(op->parent, status);
	else
		report(op, status);
}

/* The pieces of an operation were posted one after another. */
static bool cancel(struct weft_ep *ep, struct weft_op *op)
{
	const struct weft_op *group = op->parent;

	for (struct weft_op *next; op; op = next) {
		next = group ? weft_cancel_next(op) : NULL;
		if (next && next->parent != group)
			next = NULL;
		/* Takes back what the target has of its layout. */
		if (weft_op_is_unstarted(op) && op->rma.layout &&
		    op->rma.layout_sent)
			weft_frame_send_control(
				op->peer,
				weft_frame(WEFT_FRAME_LAYOUT, 0, 0, 0, 0), NULL,
				0);
		weft_cancel_op(op);
	}
	return true;
}

static void release(struct weft_op *op)
{
	if (op->rma.rkey)
		weft_rkey_drop(op->peer, op->rma.rkey);
	if (unlikely(op->rma.layout))
		weft_layout_drop(op->rma.layout);
}

#define COMMON_SLOTS                                                           \
	.start = weft_rma_start, .complete = complete, .cancel = cancel,       \
	.release = release

static const struct weft_op_type write_type = {
	.kind = WEFT_OP_WRITE,
	.name = "a write",
	.native_done = weft_rma_native_done,
	COMMON_SLOTS,
};

static const struct weft_op_type read_type = {
	.kind = WEFT_OP_READ,
	.name = "a read",
	.native_done = weft_rma_native_done,
	COMMON_SLOTS,
};

static const struct weft_op_type atomic_type = {
	.kind = WEFT_OP_ATOMIC,
	.name = "an atomic",
	.step = weft_native_atomic_step,
	.native_done = weft_native_atomic_done,
	COMMON_SLOTS,
};

static const struct weft_op_type group_type = {.kind = WEFT_OP_GROUP};

struct weft_op *weft_rma_op_new(struct weft_peer *peer, enum weft_op_kind kind,
				uint64_t key, uint64_t address)
{
	static const struct weft_op_type *const types[] = {
		[WEFT_OP_WRITE] = &write_type,
		[WEFT_OP_READ] = &read_type,
		[WEFT_OP_ATOMIC] = &atomic_type,
		[WEFT_OP_GROUP] = &group_type};
	struct weft_op *op = weft_op_new(peer, types[kind]);

	if (unlikely(!op))
		return NULL;

	op->rma.key = key;
	op->rma.address = address;
	op->rma.rkey = NULL;
	op->rma.layout = NULL;
	op->rma.wire_flags = 0;
	op->rma.frames_only = op->rma.mergeable = false;
	return op;
}

static void rma_peer_parked(struct weft_peer *peer)
{
	peer->rma.setbacks++;
	peer->rma.native_atomics = 0;
	peer->rma.atomics_serial = peer->rma.unflushed = false;
	weft_rkey_abandon(peer);
	weft_rkey_holder_abandon(peer);
	weft_target_forget_layout(peer);
}

static void rma_peer_lost(struct weft_peer *peer, int status)
{
	rma_peer_parked(peer);
}

/* A call may be waiting for an rkey, and a layout for its request. */
static bool rma_is_busy(struct weft_peer *peer)
{
	for (struct weft_rkey *rkey = peer->rma.rkeys; rkey;
	     rkey = rkey->hh.next)
		if (rkey->asked)
			return true;
	return peer->rma.layout;
}

static void rma_close(struct weft_ep *ep)
{
	weft_mr_ref_clear(ep);
	weft_rkey_clear(ep);
	free(ep->rma.key_uses);
}

const struct weft_protocol weft_rma_protocol = {
	.peer_lost = rma_peer_lost,
	.is_busy = rma_is_busy,
	.peer_parked = rma_peer_parked,
	.close = rma_close,
};
