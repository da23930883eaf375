/* The ops table, and what the transport says of itself. */
#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "shm.h"

const struct weft_host *shm_host;

static const char *const method_names[] = {
	[SHM_BY_POOL] = "pool",
	[SHM_BY_COPY] = "copy",
	[SHM_BY_EITHER] = "auto",
};

int shm_read_method(enum shm_method *method, char *why)
{
	char text[64] = "auto";
	int ret = shm_host->setting_text("shm_bulk", text, sizeof(text), why);

	if (ret)
		return ret;
	for (enum shm_method each = 0; each <= SHM_BY_EITHER; each++) {
		if (!strcasecmp(text, method_names[each])) {
			*method = each;
			return 0;
		}
	}
	return weft_explain(
		why, -FI_EINVAL,
		"FI_WEFT_SHM_BULK is \"%s\", but it takes auto, pool or copy",
		text);
}

static int shm_query(const struct weft_host *host,
		     struct weft_transport_info *info, char *why)
{
	enum shm_method method = SHM_BY_EITHER;
	int ret;

	if (host->size < sizeof(*host))
		return weft_explain(why, -FI_ENOSYS,
				    "libweft-fi.so is older than this "
				    "transport: install both from one release");
	/* Written once: later calls may overlap open interfaces' reads. */
	if (!shm_host)
		shm_host = host;
	ret = shm_read_method(&method, why);
	if (!ret)
		ret = shm_segment_check_support(why);
	if (ret)
		return ret;
	shm_wake_register_early();

	info->flags = WEFT_TRANSPORT_LOCAL | WEFT_TRANSPORT_SEND_DELIVERS;
	info->bulk = method == SHM_BY_COPY ? WEFT_BULK_SPLIT : WEFT_BULK_FRAMES;
	info->max_frame = SHM_CHUNK;
	info->eager_limit = SHM_EAGER_LIMIT;
	info->bulk_min = SHM_BULK_MIN;
	snprintf(info->detail, sizeof(info->detail),
		 "memfd rings, bulk method %s", method_names[method]);
	return 0;
}

const struct weft_transport_ops weft_transport = {
	.abi = WEFT_TRANSPORT_ABI,
	.size = sizeof(struct weft_transport_ops),
	.query = shm_query,
	.open = shm_iface_open,
	.close = shm_iface_close,
	.prepare = shm_prepare,
	.connect = shm_connect,
	.disconnect = shm_disconnect,
	.send = shm_send,
	.poll = shm_poll,
	.expect = shm_expect,
	.arm = shm_arm,
	.reserve = shm_reserve,
	.commit = shm_commit,
	.expose = shm_expose,
	.conceal = shm_conceal,
	.unpack = shm_unpack,
	.release = shm_release,
	.put = shm_put,
	.get = shm_get,
	.plan = shm_plan,
	.flags = shm_conn_flags,
	.undelivered = shm_undelivered,
	.revoke = shm_revoke,
	.ring = shm_ring,
	.announce = shm_wake_for_frame,
};
