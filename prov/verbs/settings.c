#include <inttypes.h>
#include <sys/param.h>

#include "common/memlock.h"
#include "verbs.h"

enum {
	/* Drivers round up to a power of two, some after adding one entry. */
	DEFAULT_TX_DEPTH = 63,
	DEFAULT_RX_DEPTH = 256,
	/* Four endpoints then fit in the usual 8 MiB of locked memory. */
	SMALL_RX_DEPTH = 96,
	AMPLE_MEMLOCK = 64 << 20,
	/* Its receive buffers, and on ConnectX its send queue. */
	PEER_MEMLOCK = 65 << 10,
	/* A full node's ranks leave an eighth of the queue pairs to others.
	 * With the 131,072 of a ConnectX, that is the default. */
	RANKS_PER_NODE = 128,
	DEFAULT_QUEUE_PAIRS = 896,
	FEWEST_DEFAULT_QUEUE_PAIRS = 16,
	DEFAULT_TX_BUFFERS = 64,
	/* With its headers, this fills a 256-byte work request on ConnectX. */
	DEFAULT_INLINE = 220,
	DEFAULT_ACK_TIMEOUT = 18,
	/* The most.  Soft-RoCE takes it to mean for ever. */
	DEFAULT_RESENDS = 7,
};

int verbs_settings_read(struct verbs_settings *settings, char *why)
{
	const struct {
		const char *name;
		uint64_t *value;
		uint64_t min, max, unset;
	} numbers[] = {
		{"verbs_port", &settings->port, 1, 255, VERBS_AUTO},
		{"verbs_gid_index", &settings->gid_index, 0, 255, VERBS_AUTO},
		{"verbs_pkey_index", &settings->pkey_index, 0, 65535,
		 VERBS_AUTO},
		{"verbs_mtu", &settings->mtu, 256, 4096, VERBS_AUTO},
		{"verbs_service_level", &settings->service_level, 0, 15, 0},
		{"verbs_traffic_class", &settings->traffic_class, 0, 255, 0},
		{"verbs_ack_timeout", &settings->ack_timeout, 1, 31,
		 DEFAULT_ACK_TIMEOUT},
		{"verbs_resends", &settings->resends, 0, 7, DEFAULT_RESENDS},
		{"verbs_tx_depth", &settings->tx_depth, 2, 16384, VERBS_AUTO},
		{"verbs_rx_depth", &settings->rx_depth, 2, 65536, VERBS_AUTO},
		{"verbs_tx_buffers", &settings->tx_buffers, 1, 65536,
		 DEFAULT_TX_BUFFERS},
		{"verbs_queue_pairs", &settings->queue_pairs, 2, 65536,
		 VERBS_AUTO},
		{"verbs_inline", &settings->inline_size, 0, VERBS_INLINE_MAX,
		 DEFAULT_INLINE},
	};
	int status;

	for (size_t i = 0; i < sizeof(numbers) / sizeof(numbers[0]); i++) {
		*numbers[i].value = numbers[i].unset;
		status = verbs_core->setting_number(
			numbers[i].name, numbers[i].min, numbers[i].max,
			numbers[i].value, why);
		if (status)
			return status;
	}
	if (settings->mtu != VERBS_AUTO && !powerof2(settings->mtu))
		return weft_explain(why, -FI_EINVAL,
				    "FI_WEFT_VERBS_MTU is %" PRIu64
				    "; use 256, 512, 1024, 2048 or 4096",
				    settings->mtu);
	settings->devices[0] = '\0';
	return verbs_core->setting_text("verbs_device", settings->devices,
					sizeof(settings->devices), why);
}

static int fit(const char *name, uint64_t *depth, int usual, int most,
	       char *why)
{
	if (*depth == VERBS_AUTO)
		*depth = MIN(usual, most);
	if (*depth > (uint64_t)most)
		return weft_explain(why, -FI_EINVAL,
				    "%s is %" PRIu64
				    ", but the device allows at most %d",
				    name, *depth, most);
	return 0;
}

/* The shared queues are sized for them all, so no more than can be locked. */
static int usual_queue_pairs(const struct ibv_device_attr *device, int lockable)
{
	int most = MIN(device->max_qp / RANKS_PER_NODE * 7 / 8,
		       lockable / PEER_MEMLOCK);

	return MAX(MIN(most, DEFAULT_QUEUE_PAIRS), FEWEST_DEFAULT_QUEUE_PAIRS);
}

int verbs_settings_fit(struct verbs_settings *settings,
		       const struct ibv_device_attr *device, char *why)
{
	/* One completion queue must hold the receives and one send queue. */
	int share = device->max_cqe / 2;
	int receives = MIN(device->max_srq_wr, share) - VERBS_RECEIVE_BATCH;
	int lockable = (int)MIN(weft_lockable_bytes(), AMPLE_MEMLOCK);
	int status = fit("FI_WEFT_VERBS_TX_DEPTH", &settings->tx_depth,
			 DEFAULT_TX_DEPTH, MIN(device->max_qp_wr, share), why);

	if (status)
		return status;
	status = fit("FI_WEFT_VERBS_RX_DEPTH", &settings->rx_depth,
		     lockable < AMPLE_MEMLOCK ? SMALL_RX_DEPTH
					      : DEFAULT_RX_DEPTH,
		     receives - FEWEST_DEFAULT_QUEUE_PAIRS * VERBS_PEER_BUFFERS,
		     why);
	if (status)
		return status;
	receives -= settings->rx_depth;
	return fit("FI_WEFT_VERBS_QUEUE_PAIRS", &settings->queue_pairs,
		   usual_queue_pairs(device, lockable),
		   MIN(device->max_qp, receives / VERBS_PEER_BUFFERS), why);
}
