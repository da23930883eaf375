/* Put, get and flush. */
#include <string.h>

#include "ucx.h"

/* On TCP the target of UCX's own put or get aborts if we die before it has
 * answered. */
static bool is_bulk(const struct weft_conn *conn, const struct weft_rma *rma)
{
	return conn->lane == UCX_LANE_TCP ||
	       (conn->lane == UCX_LANE_SHM && rma->length >= conn->bulk_min);
}

int ucx_put(struct weft_conn *conn, const struct weft_rma *rma)
{
	struct ucx_request *request = ucx_request_admit(conn, rma->op);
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
	struct ucx_request *request = ucx_request_admit(conn, rma->op);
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
	request = ucx_request_admit(conn, op);
	if (!request)
		return WEFT_RETRY;
	conn->unflushed = false;
	conn->flushing++;
	request->finish = flushed;
	param = ucx_request_param(request);
	return ucx_request_track(request, ucp_ep_flush_nbx(conn->ep, &param));
}
