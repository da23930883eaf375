/* Connections: the offer, the UCP endpoint and its end. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "ucx.h"

enum {
	DRAIN_POLLS = 4096
};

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

/* FNV-1a.  UCX parses an address unchecked, so a damaged one must stop here. */
static uint32_t checksum(const struct weft_offer *offer)
{
	uint32_t hash = 2166136261U;

	for (size_t i = sizeof(hash); i < offer->length; i++)
		hash = (hash ^ offer->data[i]) * 16777619U;
	return hash;
}

static uint64_t net_namespace(void)
{
	struct stat status;

	return stat("/proc/self/ns/net", &status) ? 0 : status.st_ino;
}

static ucs_status_t append_address(struct weft_iface *iface, uint32_t flags,
				   struct weft_offer *offer, uint16_t *length)
{
	ucp_worker_attr_t attr = {
		.field_mask = UCP_WORKER_ATTR_FIELD_ADDRESS |
			      UCP_WORKER_ATTR_FIELD_ADDRESS_FLAGS,
		.address_flags = flags,
	};
	ucs_status_t status = ucp_worker_query(iface->worker, &attr);

	if (status != UCS_OK)
		return status;
	if (attr.address_length <= sizeof(offer->data) - offer->length) {
		memcpy(offer->data + offer->length, attr.address,
		       attr.address_length);
		offer->length += attr.address_length;
		*length = attr.address_length;
	} else {
		status = UCS_ERR_BUFFER_TOO_SMALL;
	}
	ucp_worker_release_address(iface->worker, attr.address);
	return status;
}

static ucs_status_t write_offer(const struct weft_conn *conn,
				struct weft_offer *offer)
{
	struct ucx_offer head;
	ucs_status_t status;

	memset(&head, 0, sizeof(head));
	head.magic = UCX_WIRE_MAGIC;
	head.net_namespace = net_namespace();
	head.user = geteuid();
	head.conn = conn->id;
	offer->length = sizeof(head);
	status = append_address(conn->iface, 0, offer, &head.whole_length);
	if (status == UCS_OK)
		status = append_address(conn->iface,
					UCP_WORKER_ADDRESS_FLAG_NET_ONLY, offer,
					&head.network_length);

	memcpy(offer->data, &head, sizeof(head));
	head.checksum = checksum(offer);
	memcpy(offer->data, &head.checksum, sizeof(head.checksum));
	return status;
}

static bool read_offer(const struct weft_offer *offer, struct ucx_offer *head)
{
	memcpy(head, offer->data, sizeof(*head));
	return offer->length <= sizeof(offer->data) &&
	       offer->length == sizeof(*head) + head->whole_length +
					head->network_length &&
	       head->magic == UCX_WIRE_MAGIC &&
	       head->checksum == checksum(offer);
}

/* UCX would try shared memory with any process of this host.  Another user's
 * cannot be attached, and wake-ups do not cross network namespaces. */
static const ucp_address_t *choose_address(const struct weft_offer *offer,
					   const struct ucx_offer *head)
{
	const uint8_t *address = offer->data + sizeof(*head);

	if (head->user != geteuid() || head->net_namespace != net_namespace())
		address += head->whole_length;
	return (const ucp_address_t *)address;
}

int ucx_prepare(struct weft_iface *iface, struct weft_peer *peer,
		struct weft_offer *offer, struct weft_conn **result, char *why)
{
	struct weft_conn *conn = calloc(1, sizeof(*conn));
	ucs_status_t status = conn ? assign_id(iface, conn) : UCS_ERR_NO_MEMORY;

	ucx_log_forget();
	if (status != UCS_OK) {
		free(conn);
		return ucx_explain(status, "cannot add a connection", why);
	}
	conn->iface = iface;
	conn->peer = peer;
	TAILQ_INIT(&conn->active);
	TAILQ_INIT(&conn->awaiting);

	status = write_offer(conn, offer);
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
	snprintf(why, sizeof(why), "UCX lost the connection: %s",
		 ucs_status_string(status));
	ucx_host->fail(conn->peer, ucx_error_code(status), why);
}

static void endpoint_failed(void *conn, ucp_ep_h ep, ucs_status_t status)
{
	ucx_conn_fail(conn, status);
}

int ucx_connect(struct weft_conn *conn, const struct weft_offer *offer,
		char *why)
{
	ucp_ep_params_t params = {
		.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS |
			      UCP_EP_PARAM_FIELD_ERR_HANDLING_MODE |
			      UCP_EP_PARAM_FIELD_ERR_HANDLER,
		.err_mode = UCP_ERR_HANDLING_MODE_PEER,
		.err_handler = {.cb = endpoint_failed, .arg = conn},
	};
	struct ucx_offer head;
	ucs_status_t status;

	if (!read_offer(offer, &head)) {
		snprintf(why, WEFT_REASON_SIZE,
			 "the peer's offer is damaged, or from another "
			 "version of Weft");
		return -FI_EINVAL;
	}
	params.address = choose_address(offer, &head);
	ucx_log_forget();
	status = ucp_ep_create(conn->iface->worker, &params, &conn->ep);
	if (status != UCS_OK)
		return ucx_explain(status, "UCX cannot reach the peer", why);

	conn->remote_id = head.conn;
	ucx_lane_identify(conn);
	ucx_host->need_poll(conn->iface->route);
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
	TAILQ_FOREACH(request, &conn->active, link)
		request->conn = NULL;
	TAILQ_CONCAT(&iface->orphans, &conn->active, link);
}

/* UCX cancels some requests, and finishes copies that it has begun, only as it
 * is polled.  What outlasts that waits for a stalled peer's shared-memory
 * queue, and holds no buffer of the core's. */
static void close_endpoint(struct weft_iface *iface, ucp_ep_h ep)
{
	const ucp_request_param_t force = {
		.op_attr_mask = UCP_OP_ATTR_FIELD_FLAGS,
		.flags = UCP_EP_CLOSE_FLAG_FORCE,
	};
	ucs_status_ptr_t handle = ucp_ep_close_nbx(ep, &force);

	if (UCS_PTR_IS_PTR(handle))
		ucp_request_free(handle);
	for (int i = 0; i < DRAIN_POLLS && !TAILQ_EMPTY(&iface->orphans); i++)
		ucp_worker_progress(iface->worker);
	ucx_host->need_poll(iface->route);
}

void ucx_disconnect(struct weft_conn *conn)
{
	conn->iface->conns[conn->id] = NULL;
	drop_requests(conn);
	if (conn->ep)
		close_endpoint(conn->iface, conn->ep);
	ucx_frames_discard(conn);
	free(conn);
}
