/*
 * Atomics by the transport, an element at a time.  op->offset is the element's
 * place.  What the transport lacks is a loop on its compare-and-swap, which
 * expects op->rma.expected.
 */
#include "rma/native_atomic.h"

#include "ep/queue.h"
#include "memory/arithmetic.h"

enum {
	NO_KIND = -1
};

static size_t width_of(const struct weft_op *op)
{
	return op->rma.cq_data.length / op->rma.count;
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
	uint32_t offered = op->peer->conn.route->info.atomic_ops;

	for (int kind = 0; kind < (int)weft_count(operations); kind++)
		if (operations[kind] == op->rma.operation &&
		    offered >> kind & 1)
			return kind;
	return NO_KIND;
}

static const char *operand_of(const struct weft_op *op)
{
	return op->rma.operation == FI_ATOMIC_READ ? NULL
						   : op->copy + op->offset;
}

static const char *compare_of(const struct weft_op *op)
{
	return weft_op_compares(op->rma.operation)
		       ? op->copy + op->rma.cq_data.length + op->offset
		       : NULL;
}

/* What the element becomes if it is `old`. */
static uint64_t outcome(const struct weft_op *op, uint64_t old)
{
	uint32_t narrow = (uint32_t)old;
	bool wide = width_of(op) == sizeof(old);

	weft_compute(op->rma.datatype, op->rma.operation,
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
		.result = &op->rma.fetched,
		.remote = weft_rkey_address(op->rma.rkey, op->rma.address) +
			  op->offset,
		.key = op->rma.rkey->native,
		.op = op};

	if (kind == NO_KIND) {
		atomic.compare = op->rma.expected;
		atomic.operand = outcome(op, op->rma.expected);
	} else {
		atomic.compare =
			compare_of(op) ? load(compare_of(op), width) : 0;
		atomic.operand =
			operand_of(op) ? load(operand_of(op), width) : 0;
	}
	return weft_peer_transport(op->peer)->atomic(op->peer->conn.handle,
						     &atomic);
}

/* Takes in the transport's answer.  Returns whether there is more to issue. */
static bool absorb(struct weft_op *op, int status)
{
	struct weft_peer *peer = op->peer;
	size_t width = width_of(op);
	uint64_t old = load(&op->rma.fetched, width);

	if (!status && kind_of(op) == NO_KIND && old != op->rma.expected &&
	    outcome(op, old) != old) {
		op->rma.expected = old;
		return true;
	}
	if (!status && op->flags & FI_READ)
		status = weft_buffer_write(&op->buffer, op->offset,
					   &op->rma.fetched, width);
	op->offset += width;
	if (!status && op->offset < op->rma.cq_data.length)
		return true;
	if (!status)
		weft_stats_count(&peer->conn.stats.native[WEFT_STAT_ATOMIC],
				 op->rma.cq_data.length);
	if (!--peer->rma.native_atomics)
		peer->rma.atomics_serial = false;
	weft_op_finish(op, status);
	return false;
}

int weft_native_atomic_step(struct weft_op *op, int *moved)
{
	int ret;

	do {
		ret = issue(op);
		if (ret == WEFT_RETRY)
			return ret;
		if (ret == WEFT_POSTED) {
			weft_op_move(op, &op->peer->inflight);
			break;
		}
	} while (absorb(op, ret));
	return WEFT_DONE;
}

static void go_on(struct weft_op *op)
{
	struct weft_peer *peer = op->peer;

	if (weft_native_atomic_step(op, NULL) != WEFT_RETRY)
		return;
	/* Nothing may overtake it while it waits for room. */
	peer->rma.atomics_serial = true;
	weft_op_move(op, &peer->active);
	weft_peer_schedule(peer);
}

void weft_native_atomic_done(struct weft_op *op, int status)
{
	if (absorb(op, status))
		go_on(op);
}

bool weft_native_takes_atomic(const struct weft_op *op)
{
	size_t width;

	if (!op->peer->conn.native_atomics || !op->rma.count ||
	    !weft_type_is_integer(op->rma.datatype))
		return false;
	width = width_of(op);
	return (width == 4 || width == 8) &&
	       width & op->peer->conn.route->info.atomic_widths;
}

int weft_native_atomic_start(struct weft_op *op, struct weft_rkey *rkey)
{
	struct weft_peer *peer = op->peer;
	bool ordered = weft_peer_has(peer, WEFT_TRANSPORT_ORDERED_ATOMICS);

	if (peer->rma.atomics_serial)
		return WEFT_WAIT;
	peer->rma.atomics_serial =
		!ordered || op->rma.count > 1 || kind_of(op) == NO_KIND;
	peer->rma.native_atomics++;
	op->offset = op->rma.expected = op->rma.fetched = 0;
	op->rma.rkey = rkey;
	rkey->users++;
	weft_queue_begin(op, WEFT_VIA_NATIVE, &peer->inflight);
	go_on(op);
	return WEFT_DONE;
}
