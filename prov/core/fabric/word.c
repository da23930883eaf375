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
	const struct weft_words *words = &channel->words;
	struct weft_gate *gate;
	char *place;

	address -= words->start;
	if (unlikely(words->key != key || address >= words->put_below))
		return false;
	place = words->mapped + address;
	gate = channel->gate;
	if (unlikely(!weft_gate_pass(gate, channel, key)))
		return false;
	memcpy(place, bytes, sizeof(uint64_t));
	weft_gate_leave(gate);
	channel->tally.words[WEFT_TALLY_WRITE]++;
	return true;
}

WEFT_INLINE bool joins_run(const struct weft_channel *channel, size_t length,
			   uint64_t key)
{
	return channel && channel->run && channel->run->key == key &&
	       length <= WEFT_INJECT_SIZE &&
	       channel->awaiting_count < WEFT_AWAITING_MAX;
}

/* Adds to the channel's run of injects if it can, and leaves the lock. */
static WEFT_NOINLINE ssize_t inject_in_run(struct fid_ep *fid,
					   const void *bytes, size_t length,
					   fi_addr_t to, uint64_t address,
					   uint64_t key)
{
	struct weft_engine *engine = &weft_ep_of(fid)->engine;
	struct weft_channel *channel = clear_channel(engine, to);

	if (unlikely(!joins_run(channel, length, key))) {
		weft_lock_leave_quickly(&engine->lock);
		return weft_rma_inject(fid, bytes, length, to, address, key);
	}
	if (unlikely(weft_emit(channel,
			       weft_frame(WEFT_FRAME_WRITE, 0, 0, key, address),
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
	if (unlikely(length != sizeof(uint64_t)))
		return inject_in_run(fid, bytes, length, to, address, key);
	channel = clear_channel(engine, to);
	if (unlikely(!channel || channel->started[WEFT_WAY_FRAMES] ||
		     !put_word(channel, bytes, address, key)))
		return inject_in_run(fid, bytes, sizeof(uint64_t), to, address,
				     key);
	weft_lock_leave_quickly(&engine->lock);
	return 0;
}

WEFT_INLINE bool add_word(struct weft_engine *engine, const void *operand,
			  void *result, fi_addr_t to, uint64_t address,
			  uint64_t key)
{
	struct weft_channel *channel = clear_channel(engine, to);
	struct weft_gate *gate;
	uint64_t word;
	char *place;

	if (unlikely(!channel || channel->words.key != key ||
		     channel->started[WEFT_WAY_FRAMES]))
		return false;
	address -= channel->words.start;
	if (unlikely(address >= channel->words.add_below))
		return false;
	place = channel->words.mapped + address;
	gate = channel->gate;
	if (unlikely((uintptr_t)place % sizeof(word) ||
		     engine->tx->tail >= engine->tx->limit ||
		     !weft_gate_pass(gate, channel, key)))
		return false;
	memcpy(&word, operand, sizeof(word));
	word = atomic_fetch_add((_Atomic uint64_t *)(void *)place, word);
	weft_gate_leave(gate);
	channel->tally.words[WEFT_TALLY_ATOMIC]++;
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
	ssize_t ret;

	if (likely(count == 1 && op == FI_SUM &&
		   (type == FI_UINT64 || type == FI_INT64) &&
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
		count = 1;
	}
	ret = weft_atomic_fetch(fid, operand, count, NULL, result, NULL, to,
				address, key, type, op, context);
	/* For a tail call, gcc would hold all the arguments in registers. */
	atomic_signal_fence(memory_order_seq_cst);
	return ret;
}
