/*
 * Flush.  UCX's ends when the peer's NIC has acknowledged the writes, which may
 * then still be on their way to memory.  A read cannot pass them, so ours reads
 * back from each region that was written: regions may be on different devices.
 *
 * On a connection of one lane, the read follows the writes in their queue.  On
 * several, it waits until UCX has flushed them all, and is long enough for UCX
 * to stripe it over the same NICs as the writes.
 */
#include "ucx.h"

void ucx_flush_note_put(struct ucx_request *request)
{
	struct weft_key *key = request->key;

	if (!key->written.length)
		LIST_INSERT_HEAD(&request->conn->unflushed, key, written_link);
	if (request->range.length > key->written.length)
		key->written = request->range;
}

void ucx_flush_forget(struct weft_key *key)
{
	if (key->written.length)
		LIST_REMOVE(key, written_link);
	key->written.length = 0;
}

static void end_step(struct weft_conn *conn)
{
	if (--conn->flush_steps)
		return;
	ucx_request_report(conn->flush, 0);
	conn->flush = NULL;
}

static void has_read_back(struct ucx_request *request)
{
	end_step(request->conn);
}

static struct ucx_request *new_step(struct weft_conn *conn,
				    struct weft_key *key,
				    void (*finish)(struct ucx_request *request))
{
	struct ucx_request *request = ucx_request_new(conn, NULL);

	if (request) {
		request->key = key;
		request->finish = finish;
	}
	return request;
}

static void read_back(struct weft_conn *conn, struct weft_key *key,
		      struct ucx_range range)
{
	const struct weft_pd *pd = conn->iface->pd;
	struct ucx_request *request = new_step(conn, key, has_read_back);
	ucp_request_param_t param = ucx_request_param(request);
	size_t length = 1;
	void *into;

	if (!request)
		return;
	into = &request->atomic.result;
	if (conn->rma_lanes > 1 && range.length >= pd->zcopy_min) {
		length = range.length < UCX_READ_BACK_MAX ? range.length
							  : UCX_READ_BACK_MAX;
		into = pd->scratch;
		param.op_attr_mask |= UCP_OP_ATTR_FIELD_MEMH;
		param.memh = pd->scratch_handle;
	}
	ucx_request_track(request,
			  ucp_get_nbx(conn->ep, into, length,
				      range.address + range.length - length,
				      key->rkey, &param));
}

static void has_flushed_lanes(struct ucx_request *request)
{
	read_back(request->conn, request->key, request->range);
}

static void flush_lanes(struct weft_conn *conn, struct weft_key *key,
			struct ucx_range range)
{
	struct ucx_request *request = new_step(conn, key, has_flushed_lanes);
	ucp_request_param_t param = ucx_request_param(request);

	if (!request)
		return;
	request->range = range;
	ucx_request_track(request, ucp_ep_flush_nbx(conn->ep, &param));
}

int ucx_flush(struct weft_conn *conn, struct weft_op *op)
{
	struct weft_key *key;

	if (conn->failed || conn->flush)
		return WEFT_RETRY;
	/* Bulk puts are visible by the time they complete. */
	if (LIST_EMPTY(&conn->unflushed))
		return WEFT_DONE;
	conn->flush = ucx_request_admit(conn, op);
	if (!conn->flush)
		return WEFT_RETRY;
	conn->posted++;
	conn->flush_steps = 1;
	while ((key = LIST_FIRST(&conn->unflushed))) {
		const struct ucx_range range = key->written;

		ucx_flush_forget(key);
		conn->flush_steps++;
		(conn->rma_lanes > 1 ? flush_lanes : read_back)(conn, key,
								range);
	}
	end_step(conn);
	ucx_host->need_poll(conn->iface->route);
	return WEFT_POSTED;
}
