/* Telling a peer where a queue pair is, and connecting to the peer's. */
#include <errno.h>
#include <string.h>
#include <sys/param.h>

#include "verbs.h"

enum {
	ADDRESS_VERSION = 2,
	MAX_24_BITS = 0xffffff,
	READS_IN_FLIGHT = 16,
	HOP_LIMIT = 64,
	/* On RoCE, Linux waits a second for the peer's link address, and only
	 * then asks for it again. */
	RESOLVE_TRIES = 3,
	RNR_DELAY_640_US = 12,
	/* Credit keeps a buffer ready, but a NIC may be slow to fetch it, or be
	 * waiting for a page. */
	RNR_RETRY_FOREVER = 7,
};

struct address {
	union ibv_gid gid;
	struct verbs_flush_word flush_word;
	uint32_t version;
	uint32_t qp_num;
	uint32_t first_psn;
	uint32_t frame_size;
	uint16_t credit;
	uint16_t pkey;
	uint16_t lid;
	uint8_t gid_type;
	uint8_t mtu;
	uint8_t reads; /* how many reads and atomics it serves at once */
	uint8_t atomics;
	uint8_t needs_grh;
	uint8_t unused[5];
};

_Static_assert(sizeof(struct address) == 64, "an address has no padding");

static uint8_t reads_served(const struct verbs_port *port)
{
	return MIN(READS_IN_FLIGHT, port->device.max_qp_rd_atom);
}

static bool needs_grh(const struct verbs_port *port)
{
	return port->attr.link_layer == IBV_LINK_LAYER_ETHERNET ||
	       port->attr.flags & IBV_QPF_GRH_REQUIRED;
}

static struct address address_of(const struct verbs_port *port,
				 const struct ibv_qp *qp)
{
	return (struct address){
		.gid = port->gid.gid,
		.version = ADDRESS_VERSION,
		.qp_num = qp->qp_num,
		.pkey = port->pkey,
		.frame_size = sizeof(struct verbs_frame),
		.lid = port->attr.lid,
		.gid_type = port->gid.gid_type,
		.mtu = port->mtu,
		.reads = reads_served(port),
		.atomics = port->device.atomic_cap != IBV_ATOMIC_NONE,
		.needs_grh = needs_grh(port),
	};
}

void verbs_path_offer(const struct weft_conn *conn, struct weft_offer *offer)
{
	const struct ibv_mr *word = conn->iface->pd->flush_word;
	struct address address = address_of(&conn->iface->port, conn->qp);

	address.first_psn = conn->first_psn;
	address.credit = conn->credit.window;
	address.flush_word = (struct verbs_flush_word){(uintptr_t)word->addr,
						       word->rkey, true};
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
	       address->reads > 0 && address->credit > 0 &&
	       address->credit <= VERBS_WINDOW_MAX;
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
	/* Two limited members of a partition cannot talk. */
	if ((port->pkey ^ peer->pkey) & ~VERBS_FULL_MEMBER ||
	    !((port->pkey | peer->pkey) & VERBS_FULL_MEMBER))
		return weft_explain(why, -FI_ENETUNREACH,
				    "partition key %#06x of %s does not reach "
				    "the peer's %#06x; choose another with "
				    "FI_WEFT_VERBS_PKEY_INDEX",
				    port->pkey, port->name, peer->pkey);
	return 0;
}

static enum ibv_mtu path_mtu(const struct verbs_port *port,
			     const struct address *peer)
{
	return MIN(port->mtu, (enum ibv_mtu)peer->mtu);
}

int verbs_qp_initialise(struct ibv_qp *qp, const struct verbs_port *port)
{
	struct ibv_qp_attr attr = {
		.qp_state = IBV_QPS_INIT,
		.pkey_index = port->pkey_index,
		.port_num = port->number,
		.qp_access_flags =
			IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE,
	};

	if (port->device.atomic_cap != IBV_ATOMIC_NONE)
		attr.qp_access_flags |= IBV_ACCESS_REMOTE_ATOMIC;
	return ibv_modify_qp(qp, &attr,
			     IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT |
				     IBV_QP_ACCESS_FLAGS);
}

static int start_receiving(struct ibv_qp *qp, const struct weft_pd *pd,
			   const struct address *peer)
{
	const struct verbs_settings *settings = &pd->settings;
	const struct verbs_port *port = &pd->port;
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

	return ibv_modify_qp(qp, &attr,
			     IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU |
				     IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
				     IBV_QP_MAX_DEST_RD_ATOMIC |
				     IBV_QP_MIN_RNR_TIMER);
}

static int start_sending(struct ibv_qp *qp, const struct weft_pd *pd,
			 uint32_t first_psn, const struct address *peer)
{
	struct ibv_qp_attr attr = {
		.qp_state = IBV_QPS_RTS,
		.sq_psn = first_psn,
		.max_rd_atomic =
			MIN(peer->reads, pd->port.device.max_qp_init_rd_atom),
		.timeout = pd->settings.ack_timeout,
		.retry_cnt = pd->settings.resends,
		.rnr_retry = RNR_RETRY_FOREVER,
	};

	return ibv_modify_qp(qp, &attr,
			     IBV_QP_STATE | IBV_QP_SQ_PSN |
				     IBV_QP_MAX_QP_RD_ATOMIC | IBV_QP_TIMEOUT |
				     IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY);
}

int verbs_qp_loop_back(struct ibv_qp *qp, const struct weft_pd *pd)
{
	struct verbs_port port = pd->port;
	char why[WEFT_REASON_SIZE];
	struct address own;
	int error;

	if (verbs_port_refresh(&port, why))
		return ENETDOWN;
	own = address_of(&port, qp);
	error = start_receiving(qp, pd, &own);
	return error ? error : start_sending(qp, pd, own.first_psn, &own);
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
		error = start_receiving(conn->qp, conn->iface->pd, &peer);
	while (error == ETIMEDOUT && ++tries < RESOLVE_TRIES);
	if (error)
		return weft_explain(why, -FI_EHOSTUNREACH,
				    "no path from %s to the peer: %s; check "
				    "that the two ports share a network, or "
				    "set FI_WEFT_VERBS_DEVICE",
				    port->name, strerror(error));
	error = start_sending(conn->qp, conn->iface->pd, conn->first_psn,
			      &peer);
	if (error)
		return verbs_explain_errno(why, error, "start a queue pair");
	conn->peer_atomics = peer.atomics;
	conn->credit.left = peer.credit;
	conn->flush.word = peer.flush_word;
	conn->read_max = verbs_read_max(port, path_mtu(port, &peer));
	return 0;
}
