#include "fabric/word.h"

#include "fabric/transfer.h"

/* The peer's channel, if nothing must go first.  Otherwise NULL. */
WEFT_INLINE struct weft_channel *clear_channel(struct weft_engine *engine,
					       fi_addr_t to)
{
	struct weft_channel *channel = weft_engine_slot(engine, to);

	return likely(channel && channel->quick_below) ? channel : NULL;
}

WEFT_INLINE bool put_word(struct weft_channel *channel, const void *bytes,
			  uint64_t address, uint64_t key)
{
	const struct weft_grant *grant = channel->last_grant;

	if (unlikely(!grant || grant->key != key))
		return false;
	address -= grant->bounds.start;
	if (unlikely(address >= grant->put_below || !weft_gate_pass(channel)))
		return false;
	memcpy(grant->mapped + address, bytes, sizeof(uint64_t));
	weft_rma_leave(channel, WEFT_TALLY_WRITE, sizeof(uint64_t));
	return true;
}

/* Adds to the channel's run of injects, and leaves the lock. */
static WEFT_NOINLINE ssize_t extend_run(struct weft_channel *channel,
					const void *bytes, size_t length,
					uint64_t address)
{
	struct weft_op *run = channel->run;

	if (unlikely(weft_emit(
		    channel,
		    weft_frame(WEFT_FRAME_WRITE, 0, 0, run->key, address),
		    bytes, length)))
		return weft_ep_inject_later(weft_container(
			channel->engine, struct weft_ep, engine));
	channel->run->repeats++;
	channel->awaiting_count++;
	weft_tally(&channel->tally.emulated[WEFT_TALLY_WRITE], length);
	weft_lock_leave_quickly(&channel->engine->lock);
	return 0;
}

ssize_t weft_word_inject(struct fid_ep *fid, const void *bytes, size_t length,
			 fi_addr_t to, uint64_t address, uint64_t key)
{
	struct weft_engine *engine = &weft_ep_of(fid)->engine;
	struct weft_channel *channel;

	if (unlikely(weft_pointer_is_foreign(bytes) ||
		     !weft_lock_enter_quickly(&engine->lock)))
		return weft_rma_inject(fid, bytes, length, to, address, key);
	channel = clear_channel(engine, to);
	if (likely(channel && !channel->started[WEFT_WAY_FRAMES])) {
		if (unlikely(length != sizeof(uint64_t)))
			goto generally;
		if (likely(put_word(channel, bytes, address, key))) {
			weft_lock_leave_quickly(&engine->lock);
			return 0;
		}
		length = sizeof(uint64_t);
	} else if (likely(channel && channel->run && channel->run->key == key &&
			  length <= WEFT_INJECT_SIZE &&
			  channel->awaiting_count < WEFT_AWAITING_MAX)) {
		return extend_run(channel, bytes, length, address);
	}
generally:
	weft_lock_leave_quickly(&engine->lock);
	return weft_rma_inject(fid, bytes, length, to, address, key);
}

WEFT_INLINE bool add_word(struct weft_engine *engine, const void *operand,
			  void *result, fi_addr_t to, uint64_t address,
			  uint64_t key)
{
	struct weft_channel *channel = clear_channel(engine, to);
	const struct weft_grant *grant = channel ? channel->last_grant : NULL;
	uint64_t word;
	char *place;

	if (unlikely(!grant || grant->key != key ||
		     channel->started[WEFT_WAY_FRAMES]))
		return false;
	address -= grant->bounds.start;
	if (unlikely(address >= grant->add_below))
		return false;
	place = grant->mapped + address;
	if (unlikely((uintptr_t)place % sizeof(word) ||
		     engine->tx->tail >= engine->tx->limit ||
		     !weft_gate_pass(channel)))
		return false;
	memcpy(&word, operand, sizeof(word));
	word = atomic_fetch_add((_Atomic uint64_t *)(void *)place, word);
	weft_rma_leave(channel, WEFT_TALLY_ATOMIC, sizeof(word));
	memcpy(result, &word, sizeof(word));
	return true;
}

ssize_t weft_word_fetch(struct fid_ep *fid, const void *operand, size_t count,
			void *desc, void *result, void *result_desc,
			fi_addr_t to, uint64_t address, uint64_t key,
			enum fi_datatype type, enum fi_op op, void *context)
{
	struct weft_ep *ep = weft_ep_of(fid);
	struct weft_engine *engine = &ep->engine;

	if (unlikely(count != 1))
		return weft_atomic_fetch(fid, operand, count, NULL, result,
					 NULL, to, address, key, type, op,
					 context);
	if (likely(op == FI_SUM && (type == FI_UINT64 || type == FI_INT64) &&
		   !weft_pointer_is_foreign(operand) && (intptr_t)result > 0 &&
		   ep->flags[WEFT_TX] & FI_COMPLETION &&
		   weft_lock_enter_quickly(&engine->lock))) {
		if (likely(add_word(engine, operand, result, to, address,
				    key))) {
			struct weft_ring *ring = engine->tx;

			weft_fill_tx(&ring->entries[ring->tail++],
				     FI_ATOMIC | FI_READ, context);
			weft_lock_leave_quickly(&engine->lock);
			return 0;
		}
		weft_lock_leave_quickly(&engine->lock);
	}
	return weft_atomic_fetch(fid, operand, 1, NULL, result, NULL, to,
				 address, key, type, op, context);
}
