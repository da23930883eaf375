/* The UCP context, and the defaults in which Weft differs from UCX. */
#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "ucx.h"

#define TCP_SEGMENT "65K" /* the largest frame, with its headers */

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

/* FI_WEFT_IFACE narrows UCX's TCP to one interface, and leaves it every RDMA
 * port.  `ports` holds paths that end in DEVICE/ports/NUMBER. */
static int follow_iface(ucp_config_t *config, const glob_t *ports, char *why)
{
	char devices[2048] = "";
	int ret = ucx_host->setting_text("iface", devices, 64, why);

	if (ret || !devices[0])
		return ret;
	for (size_t i = 0; i < ports->gl_pathc; i++) {
		char device[64], number[8];
		size_t used = strlen(devices);

		if (sscanf(ports->gl_pathv[i],
			   "/sys/class/infiniband/%63[^/]/ports/%7s", device,
			   number) == 2)
			snprintf(devices + used, sizeof(devices) - used,
				 ",%s:%s", device, number);
	}
	prefer(config, "", "NET_DEVICES", devices);
	return 0;
}

/* A firewall that admits the handshake must admit UCX's listener too. */
static int follow_port_range(ucp_config_t *config, char *why)
{
	char text[64] = "", range[sizeof(text)];
	size_t length = 0;
	int ret = ucx_host->setting_text("port_range", text, sizeof(text), why);

	for (const char *c = text; *c; c++)
		if (*c != ' ' && *c != '\t')
			range[length++] = *c;
	range[length] = '\0';
	if (length)
		prefer_tcp(config, "PORT_RANGE", range);
	return ret;
}

static void set_defaults(ucp_config_t *config, bool rdma)
{
	/* A registration cache stays true only by patching mmap and malloc. */
	prefer(config, "", "RCACHE_ENABLE", "n");
	if (rdma && ucx_before(16))
		prefer(config, "", "REG_METHODS", "direct");

	/* Only an endpoint that handles errors can be closed by force, and by
	 * default such an endpoint may not use shared memory. */
	prefer(config, "MM_", "ERROR_HANDLING", "y");
	/* The core notices a peer's death. */
	prefer(config, "", "KEEPALIVE_INTERVAL", "inf");
	prefer_tcp(config, "CONN_NB", "y");

	/* A frame that fits one segment goes from the caller's buffer straight
	 * to the socket. */
	if (!user_sets("TX_SEG_SIZE") && !user_sets("RX_SEG_SIZE")) {
		prefer_tcp(config, "TX_SEG_SIZE", TCP_SEGMENT);
		prefer_tcp(config, "RX_SEG_SIZE", TCP_SEGMENT);
	}
	if (!rdma)
		prefer(config, "", "ZCOPY_THRESH", "inf");
}

static int configure(ucp_config_t *config, char *why)
{
	glob_t ports = {0};
	bool rdma = !glob("/sys/class/infiniband/*/ports/*", 0, NULL, &ports);
	int ret = follow_iface(config, &ports, why);

	globfree(&ports);
	set_defaults(config, rdma);
	return ret ? ret : follow_port_range(config, why);
}

int ucx_context_open(ucp_context_h *context, char *why)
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
	ret = configure(config, why);
	if (!ret) {
		status = ucp_init(&params, config, context);
		if (status != UCS_OK)
			ret = ucx_explain(status, "UCX cannot start", why);
	}
	ucp_config_release(config);
	return ret;
}
