/* The UCP context, and the defaults in which Weft differs from UCX. */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/utsname.h>
#include <unistd.h>

/* Newer versions of this header use the keyword of GNU C. */
#define asm __asm__
#include <ucs/sys/string.h>

#include "common/memlock.h"
#include "ucx.h"

#define ABOVE_FRAMES "65K" /* the largest frame, with its headers */
#define TCP_SEGMENT "257K"
#define SEND_BUFFERS "1024" /* as many as UCX pins at a time */

enum {
	/* The core looks for a buffer's registration from this length on. */
	ZCOPY_MIN = 32 << 10,
};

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
 * knows nothing of the handshake. */
static void choose_devices(ucp_config_t *config,
			   const struct ucx_devices *devices)
{
	char list[IF_NAMESIZE + UCX_DEVICES_SIZE];

	snprintf(list, sizeof(list), "%s%s%s", devices->interface,
		 *devices->interface && *devices->ports ? "," : "",
		 devices->ports);
	if (devices->rdma_only)
		ucp_config_modify(config, "NET_DEVICES", list);
	else if (*devices->interface || devices->shared)
		prefer(config, "", "NET_DEVICES", list);
}

/* UCX 1.13's put and get ignore a registration that they are given, and make
 * their own unless they copy. */
size_t ucx_zcopy_min(void)
{
	const char *text = getenv("UCX_ZCOPY_THRESH");
	size_t length;

	if (ucx_before(14))
		return UCS_MEMUNITS_INF;
	if (text && ucs_str_to_memunits(text, &length) == UCS_OK &&
	    length != UCS_MEMUNITS_AUTO)
		return length;
	return ZCOPY_MIN;
}

bool ucx_fork_is_safe(void)
{
	struct utsname system;

	return !uname(&system) && strverscmp(system.release, "5.12") >= 0;
}

/* UCX spins for ever if it wants more send buffers and cannot pin them.  So
 * under a limit it keeps to those that the first handshake pins, and each send
 * gives its buffer back without waiting for later ones. */
static void bound_send_buffers(ucp_config_t *config)
{
	if (weft_lockable_bytes() == SIZE_MAX || user_sets("TX_BUFS_GROW") ||
	    user_sets("TX_MAX_BUFS"))
		return;
	prefer(config, "IB_", "TX_BUFS_GROW", SEND_BUFFERS);
	prefer(config, "IB_", "TX_MAX_BUFS", SEND_BUFFERS);
	prefer(config, ucx_before(17) ? "" : "RC_", "TX_CQ_MODERATION", "0");
}

static void set_rdma_defaults(ucp_config_t *config, const char *ports)
{
	unsigned int rails = 1;
	char text[32] = "inf";

	/* Left to itself, UCX would count a registration in every transfer. */
	if (ucx_zcopy_min() != UCS_MEMUNITS_INF)
		snprintf(text, sizeof(text), "%zu", ucx_zcopy_min());
	ucp_config_modify(config, "ZCOPY_THRESH", text);
	bound_send_buffers(config);
	/* ibv_fork_init would leave a child without every page that holds part
	 * of a registered buffer. */
	if (ucx_fork_is_safe())
		prefer(config, ucx_before(17) ? "" : "IB_", "FORK_INIT", "n");
	/* If the application has given UCX its memory hooks, the device would
	 * have a cache too, which misses a raw munmap and keeps keys valid. */
	if (ucx_before(16))
		prefer(config, "", "REG_METHODS", "direct");
	/* The context's lock is held for as long as a registration takes.  But
	 * UCX's cache may take it twice, which only the spinlock allows. */
	if (!user_sets("RCACHE_ENABLE"))
		prefer(config, "", "USE_MT_MUTEX", "y");
	if (!ucx_has_new_protocols())
		return;

	/* While it may choose its own rendezvous, UCX denies put and get to an
	 * endpoint that handles errors, unless the NIC can invalidate keys. */
	prefer(config, "", "RNDV_THRESH", "inf");
	for (; *ports && rails < UCX_MAX_RAILS; ports++)
		rails += *ports == ',';
	snprintf(text, sizeof(text), "%u", rails);
	prefer(config, "", "MAX_RMA_RAILS", text);
	prefer(config, "", "MAX_RNDV_RAILS", text);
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

static void set_defaults(ucp_config_t *config,
			 const struct ucx_devices *devices)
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
	if (devices->shared) {
		set_rdma_defaults(config, devices->ports);
	} else {
		prefer(config, "", "ZCOPY_THRESH", ABOVE_FRAMES);
		prefer(config, "", "RNDV_THRESH", ABOVE_FRAMES);
	}
}

bool ucx_has_new_protocols(void)
{
	const char *choice = getenv("UCX_PROTO_ENABLE");

	return !ucx_before(16) &&
	       !(choice && *choice && strchr("nN0", *choice));
}

bool ucx_atomics_need_worker(void)
{
	return !ucx_before(16) || user_sets("PROTO_ENABLE");
}

/* UCX starts a thread, which must not take the application's signals. */
static ucs_status_t init(const ucp_params_t *params, const ucp_config_t *config,
			 ucp_context_h *context)
{
	sigset_t all, before;
	ucs_status_t status;

	sigfillset(&all);
	pthread_sigmask(SIG_BLOCK, &all, &before);
	status = ucp_init(params, config, context);
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	return status;
}

int ucx_context_open(const struct ucx_devices *devices, bool for_atomics,
		     ucp_context_h *context, char *why)
{
	const ucp_params_t params = {
		.field_mask = UCP_PARAM_FIELD_FEATURES |
			      UCP_PARAM_FIELD_MT_WORKERS_SHARED,
		.mt_workers_shared = devices->shared,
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
	choose_devices(config, devices);
	set_defaults(config, devices);
	ret = follow_port_range(config, why);
	if (!ret) {
		status = init(&params, config, context);
		if (status != UCS_OK)
			ret = ucx_explain(status, "UCX cannot start", why);
	}
	ucp_config_release(config);
	return ret;
}
