/* What carries a connection, and what follows from that. */
#include "ucx.h"

/* Bulk saves a copy at the price of a round trip.  On RDMA it starts at
 * info.bulk_min, so that what the sender registers is not sent as frames. */
static const struct {
	const char *name;
	size_t bulk_min;
} lanes[] = {
	[UCX_LANE_RDMA] = {"RDMA", UCX_MAX_FRAME},
	[UCX_LANE_TCP] = {"TCP", 256 << 10},
	[UCX_LANE_SHM] = {"shared memory", 32 << 10},
};

/* The older protocols put and get on one lane, of which they print nothing. */
static unsigned int count_rma_lanes(const struct ucx_lanes *found)
{
	if (!ucx_has_new_protocols())
		return found->reliable > 0;
	return found->has_bulk_rma ? found->reliable : 0;
}

void ucx_lane_identify(struct weft_conn *conn)
{
	const struct ucx_lanes found = ucx_endpoint_lanes(conn->ep);

	conn->lane = found.messages;
	if (conn->lane == UCX_LANE_RDMA && conn->iface->pd)
		conn->rma_lanes = count_rma_lanes(&found);
	conn->bulk_min = conn->iface->bulk_min ? conn->iface->bulk_min
					       : lanes[conn->lane].bulk_min;
	ucx_host->log(WEFT_LOG_INFO, "UCX reaches a peer by %s%s",
		      lanes[conn->lane].name,
		      conn->lane == UCX_LANE_RDMA && !conn->rma_lanes
			      ? ", without the NIC's put and get"
			      : "");
}

enum weft_bulk ucx_plan(struct weft_conn *conn, size_t length)
{
	if (!conn->rma_lanes && !ucx_bulk_carries(conn, length))
		return WEFT_BULK_FRAMES;
	return length < conn->bulk_min ? WEFT_BULK_FRAMES : WEFT_BULK_GET;
}

uint32_t ucx_flags(struct weft_conn *conn)
{
	if (conn->rma_lanes)
		return WEFT_TRANSPORT_PINS;
	return conn->lane == UCX_LANE_TCP ? WEFT_TRANSPORT_SOCKET : 0;
}

static void worker_flushed(void *handle, ucs_status_t status, void *iface)
{
	((struct weft_iface *)iface)->flushing_worker = false;
	ucp_request_free(handle);
}

/* UCX keeps what a full socket does not take, and calls it sent.  Only a flush
 * of the worker tells without asking the peer, and only for all peers at once.
 */
static bool sockets_have_all(struct weft_iface *iface)
{
	const ucp_request_param_t param = {
		.op_attr_mask = UCP_OP_ATTR_FIELD_CALLBACK |
				UCP_OP_ATTR_FIELD_USER_DATA,
		.cb.send = worker_flushed,
		.user_data = iface,
	};
	ucs_status_ptr_t handle;

	if (iface->flushing_worker)
		return false;
	handle = ucp_worker_flush_nbx(iface->workers->handle, &param);
	iface->flushing_worker = UCS_PTR_IS_PTR(handle);
	return !handle;
}

/* A flush keeps a closed endpoint alive, and UCX 1.13 aborts if it finds one in
 * a worker that it destroys.  Once the endpoints are closed, a few polls end
 * the flush, unless one had sent part of a frame: UCX goes on counting the rest
 * as unsent. */
bool ucx_end_worker_flush(struct weft_iface *iface)
{
	for (int i = 0; iface->flushing_worker && i < UCX_DRAIN_POLLS; i++)
		ucp_worker_progress(iface->workers->handle);
	if (iface->flushing_worker)
		ucx_host->log(WEFT_LOG_WARN,
			      "a UCX worker is still busy, and is not freed");
	return !iface->flushing_worker;
}

static void frames_flushed(struct ucx_request *request)
{
	request->conn->unflushed_frame = request->frames;
	request->conn->flushing_frames = false;
}

static void flush_frames(struct weft_conn *conn)
{
	struct ucx_request *request = ucx_request_new(conn, NULL);
	ucp_request_param_t param = ucx_request_param(request);

	if (!request)
		return;
	conn->flushing_frames = true;
	request->frames = conn->next_sent;
	request->finish = frames_flushed;
	ucx_request_track(request, ucp_ep_flush_nbx(conn->ep, &param));
}

size_t ucx_unsent(struct weft_conn *conn)
{
	if (conn->failed)
		return SIZE_MAX;
	if (conn->lane == UCX_LANE_SHM)
		return conn->blocked;
	if (conn->lane == UCX_LANE_TCP)
		return !conn->blocked && sockets_have_all(conn->iface)
			       ? 0
			       : SIZE_MAX;
	if (!conn->flushing_frames && conn->unflushed_frame != conn->next_sent)
		flush_frames(conn);
	return conn->next_sent - conn->unflushed_frame;
}
