/* Opening and closing an interface, and the table that the core loads. */
#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/resource.h>

#include "verbs.h"

enum {
	SIGNAL_INTERVAL = 16,
	FIRST_CQ_SIZE = 2047,
	EAGER_LIMIT = 32 << 10,
	/* Below this, copying twice costs less than registering twice. */
	BULK_MIN = 64 << 10,
};

const struct weft_host *_Atomic verbs_host;

int verbs_explain_errno(char *why, int error, const char *action)
{
	struct rlimit limit;

	/* The kernel answers EPERM when the limit is zero. */
	if ((error == ENOMEM || error == EPERM) &&
	    getrlimit(RLIMIT_MEMLOCK, &limit) == 0 &&
	    limit.rlim_cur != RLIM_INFINITY)
		return weft_explain(
			why, -FI_ENOMEM,
			"cannot %s: locked memory is limited to %llu KiB "
			"(RLIMIT_MEMLOCK); raise it with \"ulimit -l "
			"unlimited\" or in /etc/security/limits.conf",
			action, (unsigned long long)limit.rlim_cur >> 10);
	return weft_explain(why, error == ENOMEM ? -FI_ENOMEM : -FI_EIO,
			    "cannot %s: %s", action, strerror(error));
}

static void describe(const struct verbs_port *port,
		     struct weft_transport_info *info)
{
	*info = (struct weft_transport_info){
		.flags = WEFT_TRANSPORT_GRANTS,
		.bulk = WEFT_BULK_GET,
		.max_frame = sizeof(((struct verbs_frame *)NULL)->payload),
		.eager_limit = EAGER_LIMIT,
		.bulk_min = BULK_MIN,
	};
	if (port->device.atomic_cap != IBV_ATOMIC_NONE) {
		info->flags |= WEFT_TRANSPORT_ORDERED_ATOMICS;
		info->atomic_widths = sizeof(uint64_t);
		info->atomic_ops = 1 << WEFT_ATOMIC_CSWAP |
				   1 << WEFT_ATOMIC_ADD | 1 << WEFT_ATOMIC_READ;
	}
	if (port->device.atomic_cap == IBV_ATOMIC_GLOB)
		info->flags |= WEFT_TRANSPORT_COHERENT_ATOMICS;
	verbs_port_describe(port, info->detail, sizeof(info->detail));
}

static int open_port(struct verbs_settings *settings, struct verbs_port *port,
		     struct weft_transport_info *info, char *why)
{
	int status = verbs_settings_read(settings, why);

	if (status)
		return status;
	status = verbs_port_open(settings, port, why);
	if (status)
		return status;
	status = verbs_settings_fit(settings, &port->device, why);
	if (status)
		verbs_port_close(port);
	else
		describe(port, info);
	return status;
}

static int verbs_query(const struct weft_host *host,
		       struct weft_transport_info *info, char *why)
{
	struct verbs_settings settings;
	struct verbs_port port;
	int status;

	verbs_host = host;
	status = open_port(&settings, &port, info, why);
	if (!status)
		verbs_port_close(&port);
	return status;
}

static void set_up_sending(struct weft_iface *iface)
{
	uint32_t depth = iface->settings.tx_depth;
	uint32_t slots = 2;

	while (slots < depth)
		slots *= 2;
	iface->slot_mask = slots - 1;
	/* A full queue must hold a signalled request, or it never empties. */
	iface->signal_mask = MIN(SIGNAL_INTERVAL, slots / 2) - 1;
	iface->inline_size = iface->settings.inline_size;
	iface->inline_sge[0].length = sizeof(struct weft_header);
	iface->inline_wr.sg_list = iface->inline_sge;
	iface->inline_wr.opcode = IBV_WR_SEND;
}

static int create_queues(struct weft_iface *iface, char *why)
{
	const struct verbs_settings *settings = &iface->settings;
	int status;

	iface->pd = ibv_alloc_pd(iface->port.context);
	if (!iface->pd)
		return verbs_explain_errno(why, errno,
					   "allocate a protection domain");
	iface->channel = ibv_create_comp_channel(iface->port.context);
	if (!iface->channel)
		return verbs_explain_errno(why, errno,
					   "create a completion channel");
	status = verbs_cq_create(iface, settings->rx_depth + settings->tx_depth,
				 FIRST_CQ_SIZE, &iface->cq, why);
	if (status)
		return status;
	iface->cq.spare -= settings->rx_depth;
	status = verbs_receives_create(&iface->receives, iface->pd,
				       settings->rx_depth, why);
	if (status)
		return status;
	return verbs_pool_grow(&iface->pool, iface->pd, settings->tx_buffers,
			       why);
}

/* Destroys as much as create_queues made. */
static void destroy_queues(struct weft_iface *iface)
{
	struct verbs_cq *cq;

	verbs_pool_destroy(&iface->pool);
	verbs_receives_destroy(&iface->receives);
	while ((cq = iface->cq.next)) {
		iface->cq.next = cq->next;
		ibv_destroy_cq(cq->cq);
		free(cq);
	}
	if (iface->cq.cq)
		ibv_destroy_cq(iface->cq.cq);
	if (iface->channel)
		ibv_destroy_comp_channel(iface->channel);
	if (iface->pd)
		ibv_dealloc_pd(iface->pd);
}

static int watch(struct weft_iface *iface, int fd, char *why)
{
	int status;

	if (fcntl(fd, F_SETFL, O_NONBLOCK))
		return verbs_explain_errno(why, errno, "watch the device");
	status = verbs_host->watch(iface->route, fd);
	return status ? verbs_explain_errno(why, -status, "watch the device")
		      : 0;
}

static int verbs_open(struct weft_route *route, uint64_t endpoint,
		      struct weft_transport_info *info, struct weft_iface **out,
		      char *why)
{
	struct weft_iface *iface = calloc(1, sizeof(*iface));
	int status;

	if (!iface)
		return weft_explain(why, -FI_ENOMEM, "out of memory");
	iface->route = route;
	status = open_port(&iface->settings, &iface->port, info, why);
	if (status)
		goto free_iface;
	set_up_sending(iface);
	status = create_queues(iface, why);
	if (status)
		goto destroy_queues;
	status = watch(iface, iface->channel->fd, why);
	if (status)
		goto destroy_queues;
	status = watch(iface, iface->port.context->async_fd, why);
	if (status)
		goto unwatch_channel;
	*out = iface;
	return 0;

unwatch_channel:
	verbs_host->unwatch(route, iface->channel->fd);
destroy_queues:
	destroy_queues(iface);
	verbs_port_close(&iface->port);
free_iface:
	free(iface);
	return status;
}

static void verbs_close(struct weft_iface *iface)
{
	verbs_host->unwatch(iface->route, iface->port.context->async_fd);
	verbs_host->unwatch(iface->route, iface->channel->fd);
	while (!LIST_EMPTY(&iface->closing))
		verbs_conn_destroy(LIST_FIRST(&iface->closing));
	destroy_queues(iface);
	verbs_port_close(&iface->port);
	free(iface);
}

const struct weft_transport_ops weft_transport = {
	.abi = WEFT_TRANSPORT_ABI,
	.size = sizeof(struct weft_transport_ops),
	.query = verbs_query,
	.open = verbs_open,
	.close = verbs_close,
	.prepare = verbs_prepare,
	.connect = verbs_connect,
	.disconnect = verbs_disconnect,
	.send = verbs_send,
	.poll = verbs_poll,
	.arm = verbs_arm,
	.reserve = verbs_reserve,
	.commit = verbs_commit,
	.expose = verbs_expose,
	.conceal = verbs_conceal,
	.unpack = verbs_unpack,
	.release = verbs_release,
	.put = verbs_put,
	.get = verbs_get,
	.atomic = verbs_atomic,
	.unsent = verbs_unsent,
};
