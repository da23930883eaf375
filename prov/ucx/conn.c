/* Connections: their UCP endpoints, from start to end. */
#include <stdio.h>
#include <stdlib.h>

#include "common/clock.h"
#include "ucx.h"

/* The longest wait for our NIC to give up a closed endpoint's work. */
#define NIC_PATIENCE (2000 * WEFT_MS)

/* Ids go round, so that a late message for an old connection finds nobody. */
static ucs_status_t assign_id(struct weft_iface *iface, struct weft_conn *conn)
{
	uint16_t id = iface->last_conn + 1;

	for (int tried = 1; ucx_conn_find(iface, id); tried++, id++)
		if (tried == UCX_MAX_CONNS)
			return UCS_ERR_EXCEEDS_LIMIT;

	if (id >= iface->conn_capacity) {
		size_t capacity = 2 * (size_t)id;
		struct weft_conn **conns = reallocarray(
			iface->conns, capacity, sizeof(struct weft_conn *));

		if (!conns)
			return UCS_ERR_NO_MEMORY;
		while (iface->conn_capacity < capacity)
			conns[iface->conn_capacity++] = NULL;
		iface->conns = conns;
	}
	iface->conns[id] = conn;
	iface->last_conn = conn->id = id;
	return UCS_OK;
}

int ucx_prepare(struct weft_iface *iface, struct weft_peer *peer,
		struct weft_offer *offer, struct weft_conn **result, char *why)
{
	int ret = ucx_follow_handshake(iface, peer, why);
	struct weft_conn *conn;
	ucs_status_t status;

	if (ret)
		return ret;
	conn = calloc(1, sizeof(*conn));
	status = conn ? assign_id(iface, conn) : UCS_ERR_NO_MEMORY;
	ucx_log_forget();
	if (status != UCS_OK) {
		free(conn);
		return ucx_explain(status, "cannot add a connection", why);
	}
	conn->iface = iface;
	conn->host = iface->host;
	conn->peer = peer;
	TAILQ_INIT(&conn->active);
	TAILQ_INIT(&conn->awaiting);

	status = ucx_offer_write(conn, offer);
	if (status != UCS_OK) {
		iface->conns[conn->id] = NULL;
		free(conn);
		return ucx_explain(status,
				   "cannot offer UCX's address (list fewer "
				   "devices in UCX_NET_DEVICES)",
				   why);
	}
	*result = conn;
	return 0;
}

void ucx_conn_fail(struct weft_conn *conn, ucs_status_t status)
{
	char why[WEFT_REASON_SIZE];

	conn->blocked = conn->failed = true;
	if (!conn->peer)
		return;
	snprintf(why, sizeof(why), "UCX lost the connection: %s",
		 ucs_status_string(status));
	conn->host->fail(conn->peer, ucx_error_code(status), why);
}

static void endpoint_failed(void *conn, ucp_ep_h ep, ucs_status_t status)
{
	ucx_conn_fail(conn, status);
}

static ucs_status_t create_endpoint(struct weft_conn *conn,
				    const struct ucx_worker *worker,
				    const ucp_address_t *address, ucp_ep_h *ep)
{
	const ucp_ep_params_t params = {
		.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS |
			      UCP_EP_PARAM_FIELD_ERR_HANDLING_MODE |
			      UCP_EP_PARAM_FIELD_ERR_HANDLER,
		.address = address,
		.err_mode = UCP_ERR_HANDLING_MODE_PEER,
		.err_handler = {.cb = endpoint_failed, .arg = conn},
	};

	return ucp_ep_create(worker->handle, &params, ep);
}

static ucs_status_t create_endpoints(struct weft_conn *conn,
				     const struct ucx_remote *remote)
{
	struct weft_iface *iface = conn->iface;
	bool self = remote->endpoint == iface->endpoint;
	ucs_status_t status = create_endpoint(conn, iface->workers,
					      remote->address, &conn->ep);

	if (status != UCS_OK)
		return status;
	conn->count->made++;
	ucx_lane_identify(conn);
	if (!self)
		ucx_connecting_start(conn);
	if (iface->worker_count == 1 &&
	    remote->atomic_address == remote->address)
		conn->atomic_ep = conn->ep;
	else
		status = create_endpoint(conn, ucx_atomic_worker(iface),
					 remote->atomic_address,
					 &conn->atomic_ep);
	conn->nic_atomics =
		status == UCS_OK && conn->rma_lanes &&
		ucx_endpoint_lanes(conn->atomic_ep).has_atomics &&
		(iface->worker_count > 1 || !ucx_has_new_protocols());
	return status;
}

/* Makes endpoints only to be counted: see partner.c. */
static ucs_status_t add_spare(const struct weft_conn *conn,
			      const struct ucx_remote *remote)
{
	struct weft_conn *spare = calloc(1, sizeof(*spare));

	if (!spare)
		return UCS_ERR_NO_MEMORY;
	spare->iface = conn->iface;
	spare->count = conn->count;
	LIST_INSERT_HEAD(&conn->iface->abandoned, spare, link);
	return create_endpoints(spare, remote);
}

int ucx_connect(struct weft_conn *conn, const struct weft_offer *offer,
		char *why)
{
	struct weft_iface *iface = conn->iface;
	struct ucx_remote remote;
	ucs_status_t status;

	if (!ucx_offer_read(conn, offer, &remote))
		return weft_explain(why, -FI_EINVAL,
				    "the peer's offer is damaged, or from "
				    "another version of Weft");
	ucx_log_forget();
	conn->count = ucx_partner_count(iface, remote.endpoint);
	status = conn->count ? UCS_OK : UCS_ERR_NO_MEMORY;
	while (status == UCS_OK && ucx_partner_lag(conn, &remote))
		status = add_spare(conn, &remote);
	if (status == UCS_OK)
		status = create_endpoints(conn, &remote);
	if (status != UCS_OK)
		return ucx_explain(status, "UCX cannot reach the peer", why);
	if (iface->devices.rdma_only && conn->lane != UCX_LANE_RDMA)
		return weft_explain(why, -FI_EHOSTUNREACH,
				    "UCX has no RDMA lane to the peer");

	conn->remote_id = remote.conn;
	ucx_expect_second(iface);
	if (remote.endpoint != iface->endpoint)
		ucx_opening_start(conn, remote.endpoint < iface->endpoint);
	else
		ucx_pin_send_buffers(conn);
	ucx_host->need_poll(iface->route);
	return 0;
}

static void drop_requests(struct weft_conn *conn)
{
	struct weft_iface *iface = conn->iface;
	struct ucx_request *request, *next;

	for (request = TAILQ_FIRST(&iface->finished); request; request = next) {
		next = TAILQ_NEXT(request, link);
		if (request->conn == conn) {
			TAILQ_REMOVE(&iface->finished, request, link);
			ucx_request_free(request);
		}
	}
	ucx_request_free_all(&conn->awaiting);
	if (conn->flush)
		ucx_request_free(conn->flush);
	TAILQ_FOREACH(request, &conn->active, link)
		request->conn = NULL;
	TAILQ_CONCAT(&iface->orphans, &conn->active, link);
}

static void close_endpoint(ucp_ep_h ep)
{
	const ucp_request_param_t force = {
		.op_attr_mask = UCP_OP_ATTR_FIELD_FLAGS,
		.flags = UCP_EP_CLOSE_FLAG_FORCE,
	};
	ucs_status_ptr_t handle = ucp_ep_close_nbx(ep, &force);

	if (UCS_PTR_IS_PTR(handle))
		ucp_request_free(handle);
}

static bool nic_has_orphans(const struct weft_iface *iface)
{
	const struct ucx_request *request;

	TAILQ_FOREACH(request, &iface->orphans, link)
		if (request->key)
			return true;
	return false;
}

/* UCX cancels some requests, and finishes copies that it has begun, only as it
 * is polled.  What outlasts that waits for a stalled peer's shared-memory
 * queue, and holds no buffer of the core's. */
static void drain(struct weft_conn *conn)
{
	struct weft_iface *iface = conn->iface;
	const uint64_t deadline = weft_now() + NIC_PATIENCE;
	int polls = 0;

	do {
		for (size_t i = 0; i < iface->worker_count; i++)
			ucp_worker_progress(iface->workers[i].handle);
	} while ((ucx_connecting(conn) || !TAILQ_EMPTY(&iface->orphans)) &&
		 (++polls < UCX_DRAIN_POLLS ||
		  (nic_has_orphans(iface) && weft_now() < deadline)));
	if (conn->connecting)
		ucp_request_free(conn->connecting);
	conn->connecting = NULL;
	ucx_host->need_poll(iface->route);
}

static void destroy(struct weft_conn *conn)
{
	if (conn->atomic_ep && conn->atomic_ep != conn->ep)
		close_endpoint(conn->atomic_ep);
	if (conn->ep) {
		close_endpoint(conn->ep);
		drain(conn);
	}
	free(conn);
}

/*
 * Until the peer has been heard, closing an endpoint can crash its UCX:
 *
 * - Closing a half-made TCP endpoint resets the socket.  If the peer then makes
 *   its endpoint on that socket, UCX dials again, leaves the endpoint out of
 *   its table, and later removes it from there.
 * - A follower that has said hello must take the leader's request: UCX would
 *   make another endpoint for it, and queue the reply.
 */
static bool must_stay(struct weft_conn *conn)
{
	if (conn->hello_received)
		return false;
	return (conn->lane == UCX_LANE_TCP && ucx_connecting(conn)) ||
	       (conn->hello_sent && !conn->failed);
}

static void destroy_abandoned(struct weft_iface *iface)
{
	struct weft_conn *conn, *next;

	for (conn = LIST_FIRST(&iface->abandoned); conn; conn = next) {
		next = LIST_NEXT(conn, link);
		if (!must_stay(conn)) {
			LIST_REMOVE(conn, link);
			destroy(conn);
		}
	}
}

void ucx_disconnect(struct weft_conn *conn)
{
	struct weft_iface *iface = conn->iface;

	iface->conns[conn->id] = NULL;
	conn->peer = NULL;
	ucx_opening_end(conn);
	ucx_keys_disconnect(conn);
	drop_requests(conn);
	ucx_frames_discard(conn);
	if (conn->lane != UCX_LANE_RDMA && !conn->hello_received)
		ucx_partner_doubt(iface, conn->count);
	LIST_INSERT_HEAD(&iface->abandoned, conn, link);
	destroy_abandoned(iface);
}

/* UCX 1.13 aborts in destroying a worker with a flush under way.  All are
 * closed before any poll, which would answer a peer that dials again. */
void ucx_conns_stop(struct weft_iface *iface)
{
	struct weft_conn *conn;

	LIST_FOREACH(conn, &iface->abandoned, link)
		if (ucx_connecting(conn))
			close_endpoint(conn->ep);
	LIST_FOREACH(conn, &iface->abandoned, link)
		if (conn->connecting)
			drain(conn);
}

void ucx_conns_forget(struct weft_iface *iface)
{
	struct weft_conn *conn, *next;

	for (conn = LIST_FIRST(&iface->abandoned); conn; conn = next) {
		next = LIST_NEXT(conn, link);
		free(conn);
	}
	free(iface->conns);
}
