/* Telling a peer where a queue pair is, and connecting to the peer's. */
#include <errno.h>
#include <string.h>
#include <sys/param.h>

#include "verbs.h"

enum {
	ADDRESS_VERSION = 1,
	MAX_24_BITS = 0xffffff,
	READS_IN_FLIGHT = 16,
	HOP_LIMIT = 64,
	/* On RoCE, Linux waits a second for the peer's link address, and only
	 * then asks for it again. */
	RESOLVE_TRIES = 3,
	RNR_DELAY_640_US = 12,
	/* A peer with no receive buffer left is slow or stopped, not dead. */
	RNR_RETRY_FOREVER = 7,
};

struct address {
	union ibv_gid gid;
	uint32_t version;
	uint32_t qp_num;
	uint32_t first_psn;
	uint32_t frame_size;
	uint16_t lid;
	uint8_t gid_type;
	uint8_t mtu;
	uint8_t reads; /* how many reads and atomics it serves at once */
	uint8_t atomics;
	uint8_t needs_grh;
	uint8_t unused;
};

_Static_assert(sizeof(struct address) == 40, "an address has no padding");

static uint8_t reads_served(const struct verbs_port *port)
{
	return MIN(READS_IN_FLIGHT, port->device.max_qp_rd_atom);
}

static bool needs_grh(const struct verbs_port *port)
{
	return port->attr.link_layer == IBV_LINK_LAYER_ETHERNET ||
	       port->attr.flags & IBV_QPF_GRH_REQUIRED;
}

void verbs_path_offer(const struct weft_conn *conn, struct weft_offer *offer)
{
	const struct verbs_port *port = &conn->iface->port;
	const struct address address = {
		.gid = port->gid.gid,
		.version = ADDRESS_VERSION,
		.qp_num = conn->qp_num,
		.first_psn = conn->first_psn,
		.frame_size = sizeof(struct verbs_frame),
		.lid = port->attr.lid,
		.gid_type = port->gid.gid_type,
		.mtu = port->mtu,
		.reads = reads_served(port),
		.atomics = port->device.atomic_cap != IBV_ATOMIC_NONE,
		.needs_grh = needs_grh(port),
	};

	offer->length = sizeof(address);
	memcpy(offer->data, &address, sizeof(address));
}

static bool address_parse(const struct weft_offer *offer,
			  struct address *address)
{
	if (offer->length != sizeof(*address))
		return false;
	memcpy(address, offer->data, sizeof(*address));
	return address->version == ADDRESS_VERSION &&
	       address->frame_size == sizeof(struct verbs_frame) &&
	       address->qp_num <= MAX_24_BITS &&
	       address->first_psn <= MAX_24_BITS &&
	       address->gid_type <= IBV_GID_TYPE_ROCE_V2 &&
	       address->mtu >= IBV_MTU_256 && address->mtu <= IBV_MTU_4096 &&
	       address->reads > 0;
}

static int check_network(const struct verbs_port *port,
			 const struct address *peer, char *why)
{
	const union ibv_gid *gid = &port->gid.gid;
	const char *ours = verbs_gid_kind(port->gid.gid_type, gid);
	const char *theirs = verbs_gid_kind(peer->gid_type, &peer->gid);

	if (strcmp(ours, theirs) != 0)
		return weft_explain(why, -FI_ENETUNREACH,
				    "%s uses %s but the peer %s; make them "
				    "agree with FI_WEFT_VERBS_DEVICE and "
				    "FI_WEFT_VERBS_GID_INDEX",
				    port->name, ours, theirs);
	if (peer->gid_type == IBV_GID_TYPE_IB &&
	    peer->gid.global.subnet_prefix != gid->global.subnet_prefix)
		return weft_explain(why, -FI_ENETUNREACH,
				    "the peer is on another InfiniBand subnet "
				    "than %s; choose ports on one subnet with "
				    "FI_WEFT_VERBS_DEVICE",
				    port->name);
	return 0;
}

static enum ibv_mtu path_mtu(const struct verbs_port *port,
			     const struct address *peer)
{
	return MIN(port->mtu, (enum ibv_mtu)peer->mtu);
}

static int start_receiving(struct weft_conn *conn, const struct address *peer)
{
	const struct verbs_settings *settings = &conn->iface->settings;
	const struct verbs_port *port = &conn->iface->port;
	struct ibv_qp_attr attr = {
		.qp_state = IBV_QPS_RTR,
		.path_mtu = path_mtu(port, peer),
		.dest_qp_num = peer->qp_num,
		.rq_psn = peer->first_psn,
		.max_dest_rd_atomic = reads_served(port),
		.min_rnr_timer = RNR_DELAY_640_US,
		.ah_attr.dlid = peer->lid,
		.ah_attr.sl = settings->service_level,
		.ah_attr.port_num = port->number,
		.ah_attr.is_global = needs_grh(port) || peer->needs_grh,
		.ah_attr.grh.dgid = peer->gid,
		.ah_attr.grh.sgid_index = port->gid.gid_index,
		.ah_attr.grh.hop_limit = HOP_LIMIT,
		.ah_attr.grh.traffic_class = settings->traffic_class,
	};

	return ibv_modify_qp(conn->qp, &attr,
			     IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU |
				     IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
				     IBV_QP_MAX_DEST_RD_ATOMIC |
				     IBV_QP_MIN_RNR_TIMER);
}

static int start_sending(struct weft_conn *conn, const struct address *peer)
{
	const struct weft_iface *iface = conn->iface;
	struct ibv_qp_attr attr = {
		.qp_state = IBV_QPS_RTS,
		.sq_psn = conn->first_psn,
		.max_rd_atomic = MIN(peer->reads,
				     iface->port.device.max_qp_init_rd_atom),
		.timeout = iface->settings.ack_timeout,
		.retry_cnt = iface->settings.resends,
		.rnr_retry = RNR_RETRY_FOREVER,
	};

	return ibv_modify_qp(conn->qp, &attr,
			     IBV_QP_STATE | IBV_QP_SQ_PSN |
				     IBV_QP_MAX_QP_RD_ATOMIC | IBV_QP_TIMEOUT |
				     IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY);
}

int verbs_connect(struct weft_conn *conn, const struct weft_offer *offer,
		  char *why)
{
	const struct verbs_port *port = &conn->iface->port;
	struct address peer;
	int tries = 0;
	int status;
	int error;

	if (!address_parse(offer, &peer))
		return weft_explain(why, -FI_EINVAL,
				    "the peer's verbs address is malformed; "
				    "run one version of Weft on both sides");
	status = check_network(port, &peer, why);
	if (status)
		return status;
	do
		error = start_receiving(conn, &peer);
	while (error == ETIMEDOUT && ++tries < RESOLVE_TRIES);
	if (error)
		return weft_explain(why, -FI_EHOSTUNREACH,
				    "no path from %s to the peer: %s; check "
				    "that the two ports share a network, or "
				    "set FI_WEFT_VERBS_DEVICE",
				    port->name, strerror(error));
	error = start_sending(conn, &peer);
	if (error)
		return verbs_explain_errno(why, error, "start a queue pair");
	conn->peer_atomics = peer.atomics;
	/* If a stale acknowledgement arrives between the packets of a read,
	 * Soft-RoCE drops the rest of it and reports success. */
	conn->read_max = verbs_is_soft_roce(port)
				 ? 128U << path_mtu(port, &peer)
				 : port->attr.max_msg_sz;
	return 0;
}
