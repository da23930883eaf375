/*
 * The start of a connection.  UCX pairs two endpoints by a request and a reply
 * of its own, sent whenever a call first needs them.  UCX 1.13 aborts the
 * process if the peer goes away while either waits in a queue, or while two
 * requests cross.  So frames wait until one side, the leader, has had them
 * paired over empty queues:
 *
 *   follower                            leader
 *   flush: the lane is connected        flush
 *   hello  ---------------------------->
 *          <---------------------------- hello, by a call that pairs them
 *   open                                open, once UCX has sent it
 */
#include <string.h>

#include "ucx.h"

enum {
	PADDING = 4096 /* too long to be sent inline, and within one buffer */
};

void ucx_connecting_start(struct weft_conn *conn)
{
	const ucp_request_param_t param = {0};
	ucs_status_ptr_t flush = ucp_ep_flush_nbx(conn->ep, &param);

	if (UCS_PTR_IS_ERR(flush))
		ucx_conn_fail(conn, UCS_PTR_STATUS(flush));
	else
		conn->connecting = flush;
}

bool ucx_connecting(struct weft_conn *conn)
{
	ucs_status_t status;

	if (!conn->connecting)
		return false;
	status = ucp_request_check_status(conn->connecting);
	if (status == UCS_INPROGRESS)
		return true;
	ucp_request_free(conn->connecting);
	conn->connecting = NULL;
	if (status != UCS_OK)
		ucx_conn_fail(conn, status);
	return false;
}

void ucx_opening_start(struct weft_conn *conn, bool is_leader)
{
	conn->is_leader = is_leader;
	conn->opening = conn->blocked = true;
	LIST_INSERT_HEAD(&conn->iface->opening, conn, link);
	conn->iface->unfinished++;
}

void ucx_opening_end(struct weft_conn *conn)
{
	if (!conn->opening)
		return;
	LIST_REMOVE(conn, link);
	conn->iface->unfinished--;
	conn->opening = conn->blocked = false;
}

static void send_hello(struct weft_conn *conn, uint32_t flags, size_t length)
{
	static const char padding[PADDING];
	struct ucx_request *request = ucx_request_new(conn, NULL);
	ucp_request_param_t param = ucx_request_param(request);

	if (!request)
		return;
	request->hello = conn->remote_id;
	param.op_attr_mask |= UCP_OP_ATTR_FIELD_FLAGS;
	param.flags = flags;
	ucx_request_track(request, ucp_am_send_nbx(conn->ep, UCX_MESSAGE_HELLO,
						   &request->hello,
						   sizeof(request->hello),
						   padding, length, &param));
}

/* UCX pins its first send buffers for the first message that needs one, and
 * waits for ever if the limit on locked memory has been reached by then.  Sent
 * now, such a message can only make the handshake fail. */
void ucx_pin_send_buffers(struct weft_conn *conn)
{
	if (conn->lane == UCX_LANE_RDMA)
		send_hello(conn, UCP_AM_SEND_FLAG_EAGER, PADDING);
}

static bool advance(struct weft_conn *conn)
{
	if (ucx_connecting(conn) || conn->failed || !TAILQ_EMPTY(&conn->active))
		return false;
	if (!conn->hello_sent && (conn->hello_received || !conn->is_leader)) {
		conn->hello_sent = true;
		send_hello(conn, conn->is_leader ? UCP_AM_SEND_FLAG_REPLY : 0,
			   0);
	} else if (conn->hello_received) {
		ucx_opening_end(conn);
		ucx_pin_send_buffers(conn);
	} else {
		return false;
	}
	return true;
}

int ucx_opening_advance(struct weft_iface *iface)
{
	struct weft_conn *conn, *next;
	int count = 0;

	for (conn = LIST_FIRST(&iface->opening); conn; conn = next) {
		next = LIST_NEXT(conn, link);
		count += advance(conn);
	}
	return count;
}

ucs_status_t ucx_hello_arrived(void *argument, const void *header,
			       size_t header_length, void *data, size_t length,
			       const ucp_am_recv_param_t *param)
{
	struct weft_conn *conn;
	uint16_t id;

	if (header_length != sizeof(id))
		return UCS_OK;
	memcpy(&id, header, sizeof(id));
	conn = ucx_conn_find(argument, id);
	if (conn)
		conn->hello_received = true;
	return UCS_OK;
}
