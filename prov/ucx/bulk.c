/*
 * Puts and gets as active messages, over TCP and shared memory.  There UCX
 * emulates its own put and get, copying at both ends and checking nothing,
 * while a rendezvous message goes to a socket straight from its buffer.  So the
 * data travels as one of those, or eagerly if it is short, and the target
 * checks the key.  Atomics travel so too: see atomic.c.
 */
#include <string.h>

#include "ucx.h"

/* In a context with RDMA devices, UCX's rendezvous would register the buffer
 * each time, and on an RDMA lane so would a long eager message. */
bool ucx_bulk_carries(const struct weft_conn *conn, size_t length)
{
	return conn->lane != UCX_LANE_RDMA &&
	       (!conn->iface->pd || length <= UCX_EAGER_BULK_MAX);
}

/* Sends `header`, and with PUT and DATA the bytes at `data`. */
static int send_step(struct weft_conn *conn, struct ucx_bulk_header header,
		     const void *data)
{
	struct ucx_request *request = ucx_request_new(conn, NULL);
	ucp_request_param_t param = ucx_request_param(request);

	if (!request)
		return WEFT_RETRY;
	request->bulk = header;
	request->bulk.conn = conn->remote_id;
	if (header.step == UCX_BULK_DATA)
		request->served = header.memory;
	param.op_attr_mask |= UCP_OP_ATTR_FIELD_FLAGS;
	param.flags =
		data && header.length >= conn->bulk_min && !conn->iface->pd
			? UCP_AM_SEND_FLAG_RNDV
			: UCP_AM_SEND_FLAG_EAGER;
	return ucx_request_track(
		request,
		ucp_am_send_nbx(conn->ep, UCX_MESSAGE_BULK, &request->bulk,
				ucx_bulk_header_size(header.step), data,
				data ? header.length : 0, &param));
}

static void send_end(struct weft_conn *conn, uint64_t transfer, int status)
{
	const struct ucx_bulk_header header = {
		.step = UCX_BULK_END,
		.status = status,
		.transfer = transfer,
	};

	send_step(conn, header, NULL);
}

int ucx_bulk_ask(struct ucx_request *request, const void *data)
{
	struct weft_conn *conn = request->conn;

	request->bulk.transfer = ++conn->last_transfer;
	if (send_step(conn, request->bulk, data) == WEFT_RETRY) {
		ucx_request_free(request);
		return WEFT_RETRY;
	}
	TAILQ_INSERT_TAIL(&conn->awaiting, request, link);
	conn->posted++;
	ucx_host->need_poll(conn->iface->route);
	return WEFT_POSTED;
}

int ucx_bulk_start(struct ucx_request *request, const struct weft_rma *rma,
		   enum ucx_bulk_step step)
{
	request->local = rma->local;
	request->bulk = (struct ucx_bulk_header){
		.step = step,
		.memory = rma->key->memory,
		.address = rma->remote,
		.length = rma->length,
	};
	return ucx_bulk_ask(request, step == UCX_BULK_PUT ? rma->local : NULL);
}

static struct ucx_request *take_awaiting(struct weft_conn *conn,
					 uint64_t transfer)
{
	struct ucx_request *request;

	TAILQ_FOREACH(request, &conn->awaiting, link) {
		if (request->bulk.transfer == transfer) {
			TAILQ_REMOVE(&conn->awaiting, request, link);
			break;
		}
	}
	return request;
}

static void received(void *handle, ucs_status_t status, size_t length,
		     void *request)
{
	ucx_request_ended(handle, status, request);
}

/* Always ends by the callback, which may run before the call returns. */
static void receive(struct ucx_request *request, void *descriptor)
{
	struct weft_conn *conn = request->conn;
	ucp_request_param_t param = ucx_request_param(request);
	ucs_status_ptr_t handle;

	param.op_attr_mask |= UCP_OP_ATTR_FLAG_NO_IMM_CMPL;
	param.cb.recv_am = received;
	TAILQ_INSERT_TAIL(&conn->active, request, link);
	handle = ucp_am_recv_data_nbx(conn->iface->workers->handle, descriptor,
				      request->local, request->bulk.length,
				      &param);
	if (UCS_PTR_IS_ERR(handle))
		ucx_conn_fail(conn, UCS_PTR_STATUS(handle));
}

static void confirm_put(struct ucx_request *request)
{
	send_end(request->conn, request->bulk.transfer, 0);
}

static void serve_put(struct weft_conn *conn,
		      const struct ucx_bulk_header *header, void *data,
		      bool eager)
{
	void *target = ucx_memory_resolve(conn->iface->exposed, header,
					  WEFT_ACCESS_WRITE);
	struct ucx_request *request;

	if (!target) {
		send_end(conn, header->transfer, -FI_EACCES);
		return;
	}
	if (eager) {
		memcpy(target, data, header->length);
		send_end(conn, header->transfer, 0);
		return;
	}
	request = ucx_request_new(conn, NULL);
	if (!request)
		return;
	request->local = target;
	request->bulk = *header;
	request->served = header->memory;
	request->finish = confirm_put;
	receive(request, data);
}

static void serve_get(struct weft_conn *conn, struct ucx_bulk_header header)
{
	const void *source = ucx_memory_resolve(conn->iface->exposed, &header,
						WEFT_ACCESS_READ);

	header.step = UCX_BULK_DATA;
	if (source)
		send_step(conn, header, source);
	else
		send_end(conn, header.transfer, -FI_EACCES);
}

static void serve_atomic(struct weft_conn *conn, struct ucx_bulk_header header)
{
	header.step = UCX_BULK_FETCHED;
	if (ucx_atomic_serve(conn->iface, &header))
		send_step(conn, header, NULL);
	else
		send_end(conn, header.transfer, -FI_EACCES);
}

static void take_answer(struct weft_conn *conn,
			const struct ucx_bulk_header *header, void *data,
			bool eager)
{
	struct ucx_request *request = take_awaiting(conn, header->transfer);
	const bool fetched = header->step == UCX_BULK_FETCHED;

	if (!request)
		return;
	if (header->step == UCX_BULK_END) {
		ucx_request_report(request, header->status ? -FI_ENOKEY : 0);
	} else if (request->bulk.step !=
			   (fetched ? UCX_BULK_ATOMIC : UCX_BULK_GET) ||
		   request->bulk.length != header->length) {
		ucx_request_report(request, -FI_EIO);
	} else if (fetched) {
		ucx_atomic_take_answer(request, header->value);
		ucx_request_report(request, 0);
	} else if (eager) {
		memcpy(request->local, data, header->length);
		ucx_request_report(request, 0);
	} else {
		receive(request, data);
	}
}

/* UCX drops the data of a message that nobody has begun to receive. */
ucs_status_t ucx_bulk_arrived(void *argument, const void *header,
			      size_t header_length, void *data, size_t length,
			      const ucp_am_recv_param_t *param)
{
	const bool eager = !(param->recv_attr & UCP_AM_RECV_ATTR_FLAG_RNDV);
	struct ucx_bulk_header step = {0};
	struct weft_conn *conn;

	if (!header_length || header_length > sizeof(step))
		return UCS_OK;
	memcpy(&step, header, header_length);
	if (header_length != ucx_bulk_header_size(step.step))
		return UCS_OK;
	conn = ucx_conn_find(argument, step.conn);
	if (!conn || !conn->ep)
		return UCS_OK;

	if ((step.step == UCX_BULK_PUT || step.step == UCX_BULK_DATA) &&
	    length != step.length)
		ucx_conn_fail(conn, UCS_ERR_INVALID_PARAM);
	else if (step.step == UCX_BULK_PUT)
		serve_put(conn, &step, data, eager);
	else if (step.step == UCX_BULK_GET)
		serve_get(conn, step);
	else if (step.step == UCX_BULK_ATOMIC)
		serve_atomic(conn, step);
	else if (step.step <= UCX_BULK_FETCHED)
		take_answer(conn, &step, data, eager);
	return UCS_OK;
}
