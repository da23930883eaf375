/* The ops table, and what the transport says of itself. */
#include <stdio.h>

#include "tcp.h"

enum {
	BULK_MIN = 16 << 10
};

static int tcp_query(const struct weft_host *host,
		     struct weft_transport_info *info, char *why)
{
	if (host->size < sizeof(*host))
		return weft_explain(why, -FI_ENOSYS,
				    "libweft-fi.so is older than this "
				    "transport: install both from one release");
	info->flags = WEFT_TRANSPORT_SOCKET | WEFT_TRANSPORT_RAILS;
	info->bulk = WEFT_BULK_PUT;
	info->max_frame = info->eager_limit = TCP_MAX_FRAME;
	info->bulk_min = BULK_MIN;
	snprintf(info->detail, sizeof(info->detail), "the handshake's socket");
	return host->setting_switch("tcp_keep_bbr", &(int){0}, why);
}

/* Nothing is exposed for reading, so the core never asks. */
static int tcp_get(struct weft_conn *conn, const struct weft_rma *rma)
{
	return -FI_ENOSYS;
}

const struct weft_transport_ops weft_transport = {
	.abi = WEFT_TRANSPORT_ABI,
	.size = sizeof(struct weft_transport_ops),
	.query = tcp_query,
	.open = tcp_open,
	.close = tcp_close,
	.prepare = tcp_prepare,
	.connect = tcp_connect,
	.disconnect = tcp_disconnect,
	.send = tcp_send,
	.poll = tcp_poll,
	.arm = tcp_arm,
	.expose = tcp_expose,
	.conceal = tcp_conceal,
	.unpack = tcp_unpack,
	.release = tcp_release,
	.put = tcp_put,
	.get = tcp_get,
	.unsent = tcp_unsent,
	.revoke = tcp_revoke,
	.adopt = tcp_adopt,
};
