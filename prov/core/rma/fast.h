/*
 * The fast paths of RMA and atomics.  See base/fast.h.
 *
 * The initiator has two, both for the key that it last used with the peer: an
 * access to mapped memory, and a request in one frame.  Each takes one piece of
 * host memory, with neither FI_FENCE nor CQ data.
 */
#ifndef WEFT_RMA_FAST_H
#define WEFT_RMA_FAST_H

#include "base/fast.h"
#include "ep/addr.h"
#include "ep/completion.h"
#include "ep/frame.h"
#include "ep/reply.h"
#include "memory/arithmetic.h"
#include "rma/rkey_cache.h"
#include "rma/rma.h"

/* One such call.  Inlining keeps it in registers, and folds its constants. */
struct weft_rma_call {
	/* libfabric's, with FI_RMA or FI_ATOMIC and FI_READ or FI_WRITE. */
	uint64_t kind;
	uint64_t flags; /* the rest of them */
	void *context;
	uint64_t key, address;
	size_t length;	    /* at the target; an atomic's is 8 */
	const void *source; /* a write's bytes, or an atomic's operand */
	void *result;	    /* of a read, or of an atomic with FI_READ */

	/* An atomic's. */
	enum fi_datatype datatype; /* FI_INT64 or FI_UINT64 */
	enum fi_op op;
	const void *compare;
};

WEFT_INLINE enum weft_rma_stat
weft_rma_call_stat(const struct weft_rma_call *call)
{
	return weft_rma_stat_of(weft_rma_kind(call->kind));
}

/* The peer, if the key is its last and nothing is queued.  Otherwise NULL. */
WEFT_INLINE struct weft_peer *weft_rma_fast_peer(struct weft_ep *ep,
						 fi_addr_t to, uint64_t key)
{
	struct weft_peer *peer = weft_ep_peer(ep, to);

	assert(!peer || (weft_peer_fast_is_valid(peer) &&
			 weft_rkey_fast_is_valid(peer)));
	return likely(peer && peer->fast.send_below &&
		      peer->rma.fast.key == key)
		       ? peer
		       : NULL;
}

/* Whether the mapping allows the call at that offset. */
WEFT_INLINE bool weft_rma_is_mapped(const struct weft_fast_rkey *rkey,
				    const struct weft_rma_call *call,
				    uint64_t offset, bool word)
{
	uint64_t limit = rkey->readable;

	if (word)
		return offset < (call->kind & FI_ATOMIC ? rkey->add_below
							: rkey->put_below);
	if (call->kind & FI_WRITE)
		limit = rkey->writable;
	else if (call->kind & FI_ATOMIC && call->op != FI_ATOMIC_READ)
		limit = rkey->updatable;
	return offset < limit && call->length <= limit - offset;
}

/* Carries the call out on mapped memory and completes it, or returns false.
 * With `word`, which is for an 8-byte write or fetch-add, it calls nothing. */
WEFT_INLINE bool weft_rma_mapped_fast(struct weft_ep *ep,
				      struct weft_peer *peer,
				      const struct weft_rma_call *call,
				      bool word)
{
	const struct weft_fast_rkey *rkey = &peer->rma.fast;
	uint64_t offset = call->address - rkey->start;
	struct weft_ring *ring = ep->tx.base.ring;
	bool report = call->flags & FI_COMPLETION, done = true;
	struct weft_gate *gate;
	char *place;

	if (unlikely(!weft_fast(WEFT_FAST_MAPPED) ||
		     !weft_rma_is_mapped(rkey, call, offset, word) ||
		     peer->started[WEFT_VIA_FRAMES] ||
		     (report && (!ring || ring->tail >= ring->limit))))
		return false;
	place = rkey->mapped + offset;
	gate = peer->rma.gate;
	if (unlikely((call->kind & FI_ATOMIC &&
		      (uintptr_t)place % sizeof(uint64_t)) ||
		     !weft_gate_pass(gate, peer, call->key)))
		return false;
	if (call->kind & FI_ATOMIC)
		done = weft_apply_word(place, call->op, call->source,
				       call->compare, call->result);
	else if (call->kind & FI_WRITE)
		weft_copy(place, call->source, call->length);
	else
		weft_copy(call->result, place, call->length);
	if (word)
		weft_gate_leave(gate);
	else
		weft_gate_leave_counting(
			peer, peer->rma.last_rkey,
			done && (call->kind & FI_ATOMIC
					 ? call->op != FI_ATOMIC_READ
					 : call->kind & FI_WRITE));
	if (unlikely(!done))
		return false;
	weft_stats_count(&peer->conn.stats.native[weft_rma_call_stat(call)],
			 call->length);
	if (report)
		weft_fill_tx(&ring->entries[ring->tail++], call->kind,
			     call->context);
	if (!word)
		weft_counter_tick(
			ep->tx.base.counters[weft_tx_counter(call->kind)], 0);
	return true;
}

/* WEFT_DONE or WEFT_RETRY.  `flags` is for the frame. */
WEFT_INLINE int weft_rma_send_request(struct weft_peer *peer,
				      const struct weft_rma_call *call,
				      unsigned int flags)
{
	uint64_t operands[2];
	size_t length = 0;

	if (call->kind == (FI_RMA | FI_WRITE))
		return weft_frame_send(peer,
				       weft_frame(WEFT_FRAME_WRITE, flags, 0,
						  call->key, call->address),
				       call->source, call->length);
	if (call->kind == (FI_RMA | FI_READ))
		return weft_frame_send(peer,
				       weft_frame(WEFT_FRAME_READ, flags,
						  (uint32_t)call->length,
						  call->key, call->address),
				       NULL, 0);
	if (call->op != FI_ATOMIC_READ)
		memcpy(&operands[length++], call->source, sizeof(*operands));
	if (call->op == FI_CSWAP)
		memcpy(&operands[length++], call->compare, sizeof(*operands));
	flags |= (call->kind & FI_READ ? WEFT_WIRE_FETCH : 0) |
		 call->datatype << 8 | call->op << 16;
	return weft_frame_send(peer,
			       weft_frame(WEFT_FRAME_ATOMIC, flags, 1,
					  call->key, call->address),
			       operands, length * sizeof(*operands));
}

/* These two send the request, and do the accounting while the frame travels.
 * They return WEFT_DONE, WEFT_RETRY if the transport has no room, or WEFT_WAIT
 * if they have not tried. */

/* An inject that follows one like it shares its operation.  That one shows that
 * frames serve the key, and that nothing native is under way. */
WEFT_INLINE int weft_rma_repeat_fast(struct weft_peer *peer,
				     const struct weft_rma_call *call)
{
	struct weft_op *last = TAILQ_LAST(&peer->awaiting, weft_ops);

	if (!weft_fast(WEFT_FAST_REQUEST) || !last ||
	    last->flags != (call->kind | call->flags) || !last->rma.mergeable ||
	    last->rma.key != call->key || call->context ||
	    unlikely(peer->awaiting_count >= WEFT_AWAITING_MAX))
		return WEFT_WAIT;
	if (unlikely(weft_rma_send_request(peer, call, 0)))
		return WEFT_RETRY;
	last->repeats++;
	peer->awaiting_count++;
	weft_stats_count(&peer->conn.stats.emulated[weft_rma_call_stat(call)],
			 call->length);
	return WEFT_DONE;
}

WEFT_INLINE int weft_rma_request_fast(struct weft_ep *ep,
				      struct weft_peer *peer,
				      const struct weft_rma_call *call)
{
	/* A caller with nothing else under way is probably waiting for it. */
	bool urgent =
		!(call->flags & FI_INJECT) && TAILQ_EMPTY(&peer->awaiting);
	struct weft_op *op;

	if (unlikely(!weft_fast(WEFT_FAST_REQUEST) ||
		     !peer->rma.fast.frames_only ||
		     call->length >= peer->fast.send_below ||
		     peer->started[WEFT_VIA_NATIVE] ||
		     !weft_reply_has_room(peer, call->length) ||
		     peer->op_count >= ep->tx.size || !ep->tx.base.ops.free))
		return WEFT_WAIT;
	if (call->kind & FI_RMA && peer->rma.last_rkey->native &&
	    unlikely(weft_rkey_bypasses_sleeper(peer, call->kind | call->flags,
						call->length)))
		return WEFT_WAIT;
	if (unlikely(weft_rma_send_request(peer, call,
					   urgent ? WEFT_WIRE_ACK : 0)))
		return WEFT_RETRY;
	weft_stats_count(&peer->conn.stats.emulated[weft_rma_call_stat(call)],
			 call->length);
	op = weft_rma_op_new(peer, weft_rma_kind(call->kind), call->key,
			     call->address);
	op->flags = call->kind | call->flags;
	op->context = call->context;
	op->rma.mergeable =
		(op->flags & (FI_INJECT | FI_COMPLETION | FI_READ)) ==
			FI_INJECT &&
		!op->context;
	if (call->kind & FI_READ)
		weft_buffer_set(&op->buffer, call->result, call->length);
	op->fast_request = true;
	weft_queue_count(op);
	weft_reply_await(op, WEFT_VIA_FRAMES);
	return WEFT_DONE;
}

/* Takes whichever of those suits the key, and returns as the last two do. */
WEFT_INLINE int weft_rma_fast(struct weft_ep *ep, fi_addr_t to,
			      const struct weft_rma_call *call)
{
	struct weft_peer *peer = weft_rma_fast_peer(ep, to, call->key);
	int ret;

	if (unlikely(!peer))
		return WEFT_WAIT;
	if (peer->rma.fast.mapped)
		return weft_rma_mapped_fast(ep, peer, call, false) ? WEFT_DONE
								   : WEFT_WAIT;
	/* The slow path checks the other operations. */
	if (call->kind & FI_ATOMIC && (unsigned int)call->op > FI_CSWAP)
		return WEFT_WAIT;
	ret = call->flags & FI_INJECT ? weft_rma_repeat_fast(peer, call)
				      : WEFT_WAIT;
	return ret == WEFT_WAIT ? weft_rma_request_fast(ep, peer, call) : ret;
}

/* The target's handlers of WRITE and ATOMIC.  They fall back on target.h's. */
void weft_target_write_fast(struct weft_peer *peer,
			    const struct weft_frame *frame);
void weft_target_atomic_fast(struct weft_peer *peer,
			     const struct weft_frame *frame);
/* Serves writes from the front of a run of cells.  Returns how many. */
size_t weft_target_write_cells(struct weft_peer *peer,
			       const struct weft_cell *cells, size_t count);

#endif
