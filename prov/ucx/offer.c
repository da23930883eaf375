/* What the two sides tell each other in the handshake. */
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "ucx.h"

/* FNV-1a.  UCX parses an address unchecked, so a damaged one must stop here. */
static uint32_t checksum(const struct weft_offer *offer)
{
	uint32_t hash = 2166136261U;

	for (size_t i = sizeof(hash); i < offer->length; i++)
		hash = (hash ^ offer->data[i]) * 16777619U;
	return hash;
}

static uint64_t net_namespace(const struct weft_iface *iface)
{
	struct stat status;

	if (iface->devices.rdma_only)
		return 0;
	return stat("/proc/self/ns/net", &status) ? 1 : status.st_ino;
}

static ucs_status_t append_address(ucp_worker_h worker, uint32_t flags,
				   struct weft_offer *offer, uint16_t *length)
{
	ucp_worker_attr_t attr = {
		.field_mask = UCP_WORKER_ATTR_FIELD_ADDRESS |
			      UCP_WORKER_ATTR_FIELD_ADDRESS_FLAGS,
		.address_flags = flags,
	};
	ucs_status_t status = ucp_worker_query(worker, &attr);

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
	ucp_worker_release_address(worker, attr.address);
	return status;
}

ucs_status_t ucx_offer_write(const struct weft_conn *conn,
			     struct weft_offer *offer)
{
	struct ucx_offer head = {
		.magic = UCX_WIRE_MAGIC,
		.endpoint = conn->iface->endpoint,
		.net_namespace = net_namespace(conn->iface),
		.user = geteuid(),
		.conn = conn->id,
		.workers = conn->iface->worker_count,
	};

	for (size_t i = 0; i < UCX_MAX_DOUBTED && conn->iface->doubted[i]; i++)
		head.doubted[i] = *conn->iface->doubted[i];
	offer->length = sizeof(head);
	for (size_t i = 0; i < head.workers; i++) {
		ucp_worker_h worker = conn->iface->workers[i].handle;
		ucs_status_t status = append_address(worker, 0, offer,
						     &head.lengths[i].whole);

		if (status == UCS_OK)
			status = append_address(
				worker, UCP_WORKER_ADDRESS_FLAG_NET_ONLY, offer,
				&head.lengths[i].network);
		if (status != UCS_OK)
			return status;
	}
	memcpy(offer->data, &head, sizeof(head));
	head.checksum = checksum(offer);
	memcpy(offer->data, &head.checksum, sizeof(head.checksum));
	return UCS_OK;
}

bool ucx_offer_read(const struct weft_conn *conn,
		    const struct weft_offer *offer, struct ucx_remote *remote)
{
	struct ucx_offer head;
	size_t at = sizeof(head);
	bool local;

	memcpy(&head, offer->data, sizeof(head));
	if (offer->length > sizeof(offer->data) ||
	    head.magic != UCX_WIRE_MAGIC || head.checksum != checksum(offer) ||
	    !head.workers || head.workers > UCX_MAX_WORKERS)
		return false;

	/* UCX would try shared memory with any process of this host.  Another
	 * user's cannot be attached, and wake-ups do not cross namespaces. */
	local = head.user == geteuid() && head.net_namespace &&
		head.net_namespace == net_namespace(conn->iface);
	for (size_t i = 0; i < head.workers; i++) {
		size_t chosen = local ? at : at + head.lengths[i].whole;

		at += head.lengths[i].whole + head.lengths[i].network;
		if (at > offer->length)
			return false;
		remote->atomic_address = (const void *)(offer->data + chosen);
		if (i == 0)
			remote->address = remote->atomic_address;
	}
	remote->endpoint = head.endpoint;
	remote->conn = head.conn;
	remote->made = 0;
	for (size_t i = 0; i < UCX_MAX_DOUBTED; i++)
		if (head.doubted[i].endpoint == conn->iface->endpoint)
			remote->made = head.doubted[i].made;
	return at == offer->length;
}
