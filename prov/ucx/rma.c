/* Put, get and flush. */

#include "ucx.h"

/* Without RDMA, UCX's own put and get check no key, and their target aborts if
 * we die before it has answered. */
static bool is_bulk(const struct weft_conn *conn)
{
	return conn->lane != UCX_LANE_RDMA;
}

int ucx_put(struct weft_conn *conn, const struct weft_rma *rma)
{
	struct ucx_request *request = ucx_request_admit(conn, rma->op);
	ucp_request_param_t param = ucx_request_param(request);

	if (!request)
		return WEFT_RETRY;
	if (is_bulk(conn))
		return ucx_bulk_start(request, rma, UCX_BULK_PUT);
	conn->unflushed = true;
	return ucx_request_track(request, ucp_put_nbx(conn->ep, rma->local,
						      rma->length, rma->remote,
						      rma->key->rkey, &param));
}

int ucx_get(struct weft_conn *conn, const struct weft_rma *rma)
{
	struct ucx_request *request = ucx_request_admit(conn, rma->op);
	ucp_request_param_t param = ucx_request_param(request);

	if (!request)
		return WEFT_RETRY;
	if (is_bulk(conn))
		return ucx_bulk_start(request, rma, UCX_BULK_GET);

	return ucx_request_track(request, ucp_get_nbx(conn->ep, rma->local,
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
