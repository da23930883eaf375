/*
 * Atomics by the transport, an element at a time.  op->offset is the element's
 * place.  What the transport lacks is a loop on its compare-and-swap, which
 * expects op->seen.
 */
#include "memory/arithmetic.h"
#include "protocol/grant.h"
#include "protocol/native.h"

enum {
	NO_KIND = -1
};

static size_t width_of(const struct weft_op *op)
{
	return op->event.length / op->count;
}

static uint64_t load(const void *bytes, size_t width)
{
	uint32_t narrow;
	uint64_t wide;

	if (width == sizeof(narrow)) {
		memcpy(&narrow, bytes, sizeof(narrow));
		return narrow;
	}
	memcpy(&wide, bytes, sizeof(wide));
	return wide;
}

/* The transport's own operation for it, or NO_KIND. */
static int kind_of(const struct weft_op *op)
{
	static const uint8_t operations[] = {
		[WEFT_ATOMIC_CSWAP] = FI_CSWAP,
		[WEFT_ATOMIC_ADD] = FI_SUM,
		[WEFT_ATOMIC_SWAP] = FI_ATOMIC_WRITE,
		[WEFT_ATOMIC_AND] = FI_BAND,
		[WEFT_ATOMIC_OR] = FI_BOR,
		[WEFT_ATOMIC_XOR] = FI_BXOR,
		[WEFT_ATOMIC_READ] = FI_ATOMIC_READ,
	};
	uint32_t offered = op->channel->peer.route->info.atomic_ops;

	for (int kind = 0; kind < (int)weft_count(operations); kind++)
		if (operations[kind] == op->operation && offered >> kind & 1)
			return kind;
	return NO_KIND;
}

static const char *operand_of(const struct weft_op *op)
{
	return op->operation == FI_ATOMIC_READ ? NULL : op->copy + op->offset;
}

static const char *compare_of(const struct weft_op *op)
{
	return weft_op_compares(op->operation)
		       ? op->copy + op->event.length + op->offset
		       : NULL;
}

/* What the element becomes if it is `old`. */
static uint64_t outcome(const struct weft_op *op, uint64_t old)
{
	uint32_t narrow = (uint32_t)old;
	bool wide = width_of(op) == sizeof(old);

	weft_compute(op->datatype, op->operation,
		     wide ? (void *)&old : (void *)&narrow, operand_of(op),
		     compare_of(op));
	return wide ? old : narrow;
}

static int issue(struct weft_op *op)
{
	size_t width = width_of(op);
	int kind = kind_of(op);
	struct weft_atomic atomic = {
		.kind = kind == NO_KIND ? WEFT_ATOMIC_CSWAP : (uint32_t)kind,
		.width = (uint32_t)width,
		.result = &op->answer,
		.remote =
			weft_grant_address(op->grant, op->address) + op->offset,
		.key = op->grant->native,
		.op = op};

	if (kind == NO_KIND) {
		atomic.compare = op->seen;
		atomic.operand = outcome(op, op->seen);
	} else {
		atomic.compare =
			compare_of(op) ? load(compare_of(op), width) : 0;
		atomic.operand =
			operand_of(op) ? load(operand_of(op), width) : 0;
	}
	return weft_channel_ops(op->channel)
		->atomic(op->channel->peer.conn, &atomic);
}

/* Takes in the transport's answer.  Returns whether there is more to issue. */
static bool absorb(struct weft_op *op, int status)
{
	struct weft_channel *channel = op->channel;
	size_t width = width_of(op);
	uint64_t old = load(&op->answer, width);

	if (!status && kind_of(op) == NO_KIND && old != op->seen &&
	    outcome(op, old) != old) {
		op->seen = old;
		return true;
	}
	if (!status && op->flags & FI_READ)
		status = weft_buffer_write(&op->buffer, op->offset, &op->answer,
					   width);
	op->offset += width;
	if (!status && op->offset < op->event.length)
		return true;
	if (!status)
		weft_tally(&channel->tally.native[WEFT_TALLY_ATOMIC],
			   op->event.length);
	if (!--channel->atomics)
		channel->serial = false;
	weft_op_finish(op, status);
	return false;
}

int weft_native_atomic_step(struct weft_op *op)
{
	int ret;

	do {
		ret = issue(op);
		if (ret == WEFT_RETRY)
			return ret;
		if (ret == WEFT_POSTED) {
			weft_op_move(op, &op->channel->inflight);
			break;
		}
	} while (absorb(op, ret));
	return WEFT_DONE;
}

static void go_on(struct weft_op *op)
{
	struct weft_channel *channel = op->channel;

	if (weft_native_atomic_step(op) != WEFT_RETRY)
		return;
	/* Nothing may overtake it while it waits for room. */
	channel->serial = true;
	weft_op_move(op, &channel->streams);
	weft_channel_stir(channel);
}

void weft_native_atomic_complete(struct weft_op *op, int status)
{
	if (absorb(op, status))
		go_on(op);
}

bool weft_native_takes_atomic(const struct weft_op *op)
{
	size_t width;

	if (!op->channel->native_atomics || !op->count ||
	    !weft_type_is_integer(op->datatype))
		return false;
	width = width_of(op);
	return (width == 4 || width == 8) &&
	       width & op->channel->peer.route->info.atomic_widths;
}

int weft_native_atomic_start(struct weft_op *op, struct weft_grant *grant)
{
	struct weft_channel *channel = op->channel;
	bool ordered =
		weft_channel_has(channel, WEFT_TRANSPORT_ORDERED_ATOMICS);

	if (channel->serial)
		return WEFT_WAIT;
	channel->serial = !ordered || op->count > 1 || kind_of(op) == NO_KIND;
	channel->atomics++;
	op->offset = op->seen = op->answer = 0;
	op->grant = grant;
	grant->users++;
	weft_channel_begin(op, WEFT_WAY_NATIVE, &channel->inflight);
	go_on(op);
	return WEFT_DONE;
}
