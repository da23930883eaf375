/* UCX's one-sided calls. */
#include <string.h>

#include "ucx.h"

static bool has_room(const struct weft_conn *conn)
{
	return !conn->failed && conn->posted < UCX_MAX_POSTED;
}

static struct ucx_request *admit(struct weft_conn *conn, struct weft_op *op)
{
	return has_room(conn) ? ucx_request_new(conn, op) : NULL;
}

/* On TCP the target of UCX's own put or get aborts if we die before it has
 * answered. */
static bool is_bulk(const struct weft_conn *conn, const struct weft_rma *rma)
{
	return conn->lane == UCX_LANE_TCP ||
	       (conn->lane == UCX_LANE_SHM && rma->length >= conn->bulk_min);
}

int ucx_put(struct weft_conn *conn, const struct weft_rma *rma)
{
	struct ucx_request *request = admit(conn, rma->op);
	ucp_request_param_t param = ucx_request_param(request);

	if (!request)
		return WEFT_RETRY;
	if (is_bulk(conn, rma))
		return ucx_bulk_start(request, rma, UCX_BULK_PUT);
	conn->unflushed = true;
	return ucx_request_track(request, ucp_put_nbx(conn->ep, rma->local,
						      rma->length, rma->remote,
						      rma->key->rkey, &param));
}

static void copy_out(struct ucx_request *request)
{
	memcpy(request->local, request->copy, request->length);
}

int ucx_get(struct weft_conn *conn, const struct weft_rma *rma)
{
	struct ucx_request *request = admit(conn, rma->op);
	ucp_request_param_t param = ucx_request_param(request);
	void *destination = rma->local;

	if (!request)
		return WEFT_RETRY;
	if (is_bulk(conn, rma))
		return ucx_bulk_start(request, rma, UCX_BULK_GET);

	/* UCX cannot cancel a get while the peer's queue is full, and would
	 * write a late answer into a buffer that the core has taken back. */
	if (conn->lane == UCX_LANE_SHM) {
		request->local = rma->local;
		request->length = rma->length;
		request->finish = copy_out;
		if (!ucx_request_add_copy(request))
			return WEFT_RETRY;
		destination = request->copy;
	}
	return ucx_request_track(request, ucp_get_nbx(conn->ep, destination,
						      rma->length, rma->remote,
						      rma->key->rkey, &param));
}

static void flushed(struct ucx_request *request)
{
	request->conn->flushing--;
}

int ucx_flush(struct weft_conn *conn, struct weft_op *op)
{
	struct ucx_request *request;
	ucp_request_param_t param;

	/* Bulk puts are visible by the time they complete. */
	if (!conn->unflushed && !conn->flushing && !conn->failed)
		return WEFT_DONE;
	request = admit(conn, op);
	if (!request)
		return WEFT_RETRY;
	conn->unflushed = false;
	conn->flushing++;
	request->finish = flushed;
	param = ucx_request_param(request);
	return ucx_request_track(request, ucp_ep_flush_nbx(conn->ep, &param));
}

static void store(uint64_t *slot, uint64_t value, uint32_t width)
{
	const uint32_t narrow = (uint32_t)value;

	if (width == sizeof(narrow))
		memcpy(slot, &narrow, sizeof(narrow));
	else
		*slot = value;
}

static void return_result(struct ucx_request *request)
{
	memcpy(request->local, &request->atomic.result, request->length);
}

/* Always a fetch: only its answer shows that the operation took effect. */
int ucx_atomic(struct weft_conn *conn, const struct weft_atomic *atomic)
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
	struct ucx_request *request = admit(conn, atomic->op);
	ucp_request_param_t param = ucx_request_param(request);
	uint64_t operand = atomic->operand;

	if (!request)
		return WEFT_RETRY;
	if (!atomic->key->atomic_rkey) {
		ucx_request_free(request);
		return -FI_EACCES;
	}
	ucx_use_atomics(conn->iface);
	/* A compare-and-swap takes its new value from the result's place. */
	store(&request->atomic.result, operand, atomic->width);
	if (atomic->kind == WEFT_ATOMIC_CSWAP)
		operand = atomic->compare;
	else if (atomic->kind == WEFT_ATOMIC_READ)
		operand = 0;
	store(&request->atomic.operand, operand, atomic->width);
	request->local = atomic->result;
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
