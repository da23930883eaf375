/* The UCP context, and the defaults in which Weft differs from UCX. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "ucx.h"

#define ABOVE_FRAMES "65K" /* the largest frame, with its headers */
#define TCP_SEGMENT "257K"

static bool ucx_before(unsigned int minor)
{
	unsigned int version[3];

	ucp_get_version(&version[0], &version[1], &version[2]);
	return version[0] == 1 && version[1] < minor;
}

/* A UCX variable may name a transport ahead of the setting, or leave it out:
 * UCX_SYSV_ERROR_HANDLING, UCX_MM_ERROR_HANDLING, UCX_ERROR_HANDLING. */
static bool user_sets(const char *setting)
{
	char suffix[64];
	size_t length = snprintf(suffix, sizeof(suffix), "_%s=", setting);

	for (char **entry = environ; *entry; entry++) {
		const char *end = strchr(*entry, '=');

		if (end && !strncmp(*entry, "UCX_", 4) &&
		    memmem(*entry, end + 1 - *entry, suffix, length))
			return true;
	}
	return false;
}

static void prefer(ucp_config_t *config, const char *prefix,
		   const char *setting, const char *value)
{
	char name[64];

	if (user_sets(setting))
		return;
	snprintf(name, sizeof(name), "%s%s", prefix, setting);
	if (ucp_config_modify(config, name, value) != UCS_OK)
		ucx_host->log(WEFT_LOG_WARN, "UCX refused %s=%s", name, value);
}

static void prefer_tcp(ucp_config_t *config, const char *setting,
		       const char *value)
{
	prefer(config, ucx_before(17) ? "" : "TCP_", setting, value);
}

/* UCX's TCP gets one interface, or from the default list none: its listener
 * knows nothing of the handshake.  Returns whether there is an RDMA port. */
static bool choose_devices(ucp_config_t *config, const struct weft_iface *iface)
{
	char devices[UCX_DEVICES_SIZE];
	bool rdma;

	snprintf(devices, sizeof(devices), "%s",
		 iface->rdma_only ? "" : iface->interface);
	rdma = ucx_add_rdma_ports(devices, sizeof(devices));
	if (iface->rdma_only)
		ucp_config_modify(config, "NET_DEVICES", devices);
	else if (*iface->interface)
		prefer(config, "", "NET_DEVICES", devices);
	return rdma;
}

/* A firewall that admits the handshake must admit UCX's listener too. */
static int follow_port_range(ucp_config_t *config, char *why)
{
	char text[64] = "", *end;
	int ret = ucx_host->setting_text("port_range", text, sizeof(text), why);
	unsigned long first = strtoul(text, &end, 10), last = first;

	if (ret || !first)
		return ret;
	if (*end)
		last = strtoul(end + strcspn(end, "0123456789"), NULL, 10);
	snprintf(text, sizeof(text), "%lu-%lu", first, last);
	prefer_tcp(config, "PORT_RANGE", text);
	return 0;
}

static void set_defaults(ucp_config_t *config, bool rdma)
{
	/* A registration cache stays true only by patching mmap and malloc. */
	prefer(config, "", "RCACHE_ENABLE", "n");

	/* Only an endpoint that handles errors can be closed by force, and by
	 * default such an endpoint may not use shared memory. */
	prefer(config, "MM_", "ERROR_HANDLING", "y");
	/* The core notices a peer's death. */
	prefer(config, "", "KEEPALIVE_INTERVAL", "inf");
	prefer_tcp(config, "CONN_NB", "y");
	/* The interface that the handshake took may be a bridge. */
	if (!ucx_before(16))
		prefer_tcp(config, "BRIDGE_ENABLE", "y");

	/* Flushing the worker then only asks whether all has been sent. */
	prefer(config, "", "FLUSH_WORKER_EPS", "n");

	/* Frames and bulk data go from the caller's buffer straight to the
	 * socket: a frame by the short protocol, which ends at these
	 * thresholds, and bulk data a segment at a time. */
	if (!user_sets("TX_SEG_SIZE") && !user_sets("RX_SEG_SIZE")) {
		prefer_tcp(config, "TX_SEG_SIZE", TCP_SEGMENT);
		prefer_tcp(config, "RX_SEG_SIZE", TCP_SEGMENT);
	}
	if (!rdma) {
		prefer(config, "", "ZCOPY_THRESH", ABOVE_FRAMES);
		prefer(config, "", "RNDV_THRESH", ABOVE_FRAMES);
	}
}

bool ucx_atomics_need_worker(void)
{
	return !ucx_before(16) || user_sets("PROTO_ENABLE");
}

int ucx_context_open(const struct weft_iface *iface, bool for_atomics,
		     ucp_context_h *context, char *why)
{
	const ucp_params_t params = {
		.field_mask = UCP_PARAM_FIELD_FEATURES,
		.features = UCP_FEATURE_AM | UCP_FEATURE_RMA |
			    UCP_FEATURE_AMO32 | UCP_FEATURE_AMO64 |
			    UCP_FEATURE_WAKEUP,
	};
	ucp_config_t *config;
	ucs_status_t status = ucp_config_read(NULL, NULL, &config);
	int ret;

	if (status != UCS_OK)
		return ucx_explain(status, "a UCX_ variable is wrong", why);
	if (for_atomics)
		ucp_config_modify(config, "PROTO_ENABLE", "n");
	set_defaults(config, choose_devices(config, iface));
	ret = follow_port_range(config, why);
	if (!ret) {
		status = ucp_init(&params, config, context);
		if (status != UCS_OK)
			ret = ucx_explain(status, "UCX cannot start", why);
	}
	ucp_config_release(config);
	return ret;
}
