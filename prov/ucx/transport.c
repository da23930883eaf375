/* The ops table, and what the transport says of itself. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "ucx.h"

const struct weft_host *ucx_host;

static int ucx_query(const struct weft_host *host,
		     struct weft_transport_info *info, char *why)
{
	if (host->size < sizeof(*host))
		return weft_explain(why, -FI_ENOSYS,
				    "libweft-fi.so is older than this "
				    "transport: install both from one release");
	/* Written once: later calls may overlap open interfaces' reads. */
	if (!ucx_host)
		ucx_host = host;
	if (info->by_default && !*ucx_devices_for(info).ports)
		return weft_explain(
			why, -FI_ENODEV,
			"it has no RDMA device, and its other lanes "
			"are used only if FI_WEFT_TRANSPORT names it");

	/* UCX gets the user's list whole, so to the core that is one NIC. */
	if (getenv("UCX_NET_DEVICES")) {
		const struct ucx_devices devices = ucx_devices_for(info);

		snprintf(info->rdma_ports, sizeof(info->rdma_ports), "%.*s",
			 (int)strcspn(devices.ports, ","), devices.ports);
	}
	info->flags = WEFT_TRANSPORT_GRANTS | WEFT_TRANSPORT_RAILS;
	info->bulk = WEFT_BULK_GET;
	info->atomic_widths = 4 | 8;
	info->atomic_ops = (2U << WEFT_ATOMIC_READ) - 1;
	info->max_frame = UCX_MAX_FRAME;
	info->eager_limit = UCX_MAX_FRAME;
	info->bulk_min = UCX_MAX_FRAME;
	snprintf(info->detail, sizeof(info->detail), "UCX %s",
		 ucp_get_version_string());
	return ucx_check_fork(why);
}

const struct weft_transport_ops weft_transport = {
	.abi = WEFT_TRANSPORT_ABI,
	.size = sizeof(struct weft_transport_ops),
	.query = ucx_query,
	.open = ucx_open,
	.close = ucx_close,
	.prepare = ucx_prepare,
	.connect = ucx_connect,
	.disconnect = ucx_disconnect,
	.send = ucx_send,
	.poll = ucx_poll,
	.arm = ucx_arm,
	.expose = ucx_expose,
	.conceal = ucx_conceal,
	.unpack = ucx_unpack,
	.release = ucx_release,
	.put = ucx_put,
	.get = ucx_get,
	.flush = ucx_flush,
	.atomic = ucx_atomic,
	.plan = ucx_plan,
	.flags = ucx_flags,
	.unsent = ucx_unsent,
	.revoke = ucx_revoke,
	.open_pd = ucx_open_pd,
	.close_pd = ucx_close_pd,
	.reg = ucx_reg,
	.dereg = ucx_dereg,
};
