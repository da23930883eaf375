/*
 * Atomics.  They are UCX's own where a NIC does them.  Elsewhere UCX has the
 * target's CPU run them unchecked, and aborts that process if its answer finds
 * the initiator dead.  So they travel as bulk.c's messages, and are run here.
 */
#include <stdatomic.h>
#include <string.h>

#include "ucx.h"

static void store(void *slot, uint64_t value, size_t width)
{
	const uint32_t narrow = (uint32_t)value;

	if (width == sizeof(narrow))
		memcpy(slot, &narrow, sizeof(narrow));
	else
		memcpy(slot, &value, sizeof(value));
}

static void return_result(struct ucx_request *request)
{
	memcpy(request->local, &request->atomic.result, request->length);
}

/* Always a fetch: only its answer shows that the operation took effect. */
static int post_to_ucx(struct ucx_request *request,
		       const struct weft_atomic *atomic)
{
	static const ucp_atomic_op_t opcodes[] = {
		[WEFT_ATOMIC_CSWAP] = UCP_ATOMIC_OP_CSWAP,
		[WEFT_ATOMIC_ADD] = UCP_ATOMIC_OP_ADD,
		[WEFT_ATOMIC_SWAP] = UCP_ATOMIC_OP_SWAP,
		[WEFT_ATOMIC_AND] = UCP_ATOMIC_OP_AND,
		[WEFT_ATOMIC_OR] = UCP_ATOMIC_OP_OR,
		[WEFT_ATOMIC_XOR] = UCP_ATOMIC_OP_XOR,
		[WEFT_ATOMIC_READ] = UCP_ATOMIC_OP_ADD,
	};
	struct weft_conn *conn = request->conn;
	ucp_request_param_t param = ucx_request_param(request);
	uint64_t operand = atomic->operand;

	ucx_use_atomics(conn->iface);
	/* A compare-and-swap takes its new value from the result's place. */
	store(&request->atomic.result, operand, atomic->width);
	if (atomic->kind == WEFT_ATOMIC_CSWAP)
		operand = atomic->compare;
	else if (atomic->kind == WEFT_ATOMIC_READ)
		operand = 0;
	store(&request->atomic.operand, operand, atomic->width);
	request->key = atomic->key;
	request->length = atomic->width;
	request->finish = atomic->result ? return_result : NULL;

	param.op_attr_mask |=
		UCP_OP_ATTR_FIELD_DATATYPE | UCP_OP_ATTR_FIELD_REPLY_BUFFER;
	param.datatype = ucp_dt_make_contig(atomic->width);
	param.reply_buffer = &request->atomic.result;
	return ucx_request_track(
		request,
		ucp_atomic_op_nbx(conn->atomic_ep, opcodes[atomic->kind],
				  &request->atomic.operand, 1, atomic->remote,
				  atomic->key->atomic_rkey, &param));
}

int ucx_atomic(struct weft_conn *conn, const struct weft_atomic *atomic)
{
	const struct weft_key *key = atomic->key;
	struct ucx_request *request = ucx_request_admit(conn, atomic->op);

	if (!request)
		return WEFT_RETRY;
	request->local = atomic->result;
	if (key->atomic_rkey)
		return post_to_ucx(request, atomic);
	request->bulk = (struct ucx_bulk_header){
		.step = UCX_BULK_ATOMIC,
		.kind = atomic->kind,
		.memory = key->memory,
		.address = atomic->remote,
		.length = atomic->width,
		.value = atomic->operand,
		.compare = atomic->compare,
	};
	return ucx_bulk_ask(request, NULL);
}

static uint64_t outcome(const struct ucx_bulk_header *atomic, uint64_t old)
{
	const uint64_t mask = UINT64_MAX >> (64 - 8 * atomic->length);

	switch (atomic->kind) {
	case WEFT_ATOMIC_CSWAP:
		return old == (atomic->compare & mask) ? atomic->value : old;
	case WEFT_ATOMIC_ADD:
		return old + atomic->value;
	case WEFT_ATOMIC_SWAP:
		return atomic->value;
	case WEFT_ATOMIC_AND:
		return old & atomic->value;
	case WEFT_ATOMIC_OR:
		return old | atomic->value;
	case WEFT_ATOMIC_XOR:
		return old ^ atomic->value;
	default:
		return old;
	}
}

static uint64_t apply32(_Atomic uint32_t *word,
			const struct ucx_bulk_header *atomic)
{
	uint32_t old = atomic_load(word);

	while (!atomic_compare_exchange_weak(word, &old,
					     (uint32_t)outcome(atomic, old)))
		continue;
	return old;
}

static uint64_t apply64(_Atomic uint64_t *word,
			const struct ucx_bulk_header *atomic)
{
	uint64_t old = atomic_load(word);

	while (!atomic_compare_exchange_weak(word, &old, outcome(atomic, old)))
		continue;
	return old;
}

static bool serve_from(struct weft_memory *table,
		       struct ucx_bulk_header *atomic)
{
	void *word = ucx_memory_resolve(table, atomic, WEFT_ACCESS_ATOMIC);
	const uint64_t width = atomic->length;

	if (!word || (width != sizeof(uint32_t) && width != sizeof(uint64_t)) ||
	    (uintptr_t)word % width || atomic->kind > WEFT_ATOMIC_READ)
		return false;
	atomic->value = width == sizeof(uint32_t) ? apply32(word, atomic)
						  : apply64(word, atomic);
	return true;
}

bool ucx_atomic_serve(struct weft_iface *iface, struct ucx_bulk_header *atomic)
{
	bool served = serve_from(iface->exposed, atomic);

	if (served || !iface->pd)
		return served;
	pthread_mutex_lock(&iface->pd->table_mutex);
	served = serve_from(iface->pd->registered, atomic);
	pthread_mutex_unlock(&iface->pd->table_mutex);
	return served;
}

void ucx_atomic_take_answer(struct ucx_request *request, uint64_t old)
{
	if (request->local)
		store(request->local, old, request->bulk.length);
}
