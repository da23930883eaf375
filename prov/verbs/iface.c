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
	/* The peers whose send queues the first completion queue holds: an
	 * eighth of the most, within these bounds. */
	FIRST_CQ_PEERS_MIN = 16,
	FIRST_CQ_PEERS_MAX = 64,
	/* And those that have receive buffers from the start. */
	FIRST_PEERS = 2,
};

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
	return weft_explain(
		why, error == ENOMEM || error == EMFILE ? -error : -FI_EIO,
		"cannot %s: %s", action, strerror(error));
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
	iface->inline_wr.opcode = IBV_WR_SEND_WITH_IMM;
}

static int create_receives(struct weft_iface *iface, unsigned int most,
			   char *why)
{
	struct verbs_receives *receives = &iface->receives;
	unsigned int shared = iface->settings.rx_depth;
	int status = verbs_receives_create(receives, iface->pd->ibv, most,
					   iface, why);

	if (status)
		return status;
	TAILQ_INIT(&iface->loans.list);
	receives->batch = MIN(VERBS_RECEIVE_BATCH, howmany(shared, 4));
	return verbs_receives_grow(receives, iface->pd->ibv,
				   receives->batch + shared +
					   FIRST_PEERS * VERBS_PEER_BUFFERS,
				   why);
}

static int create_queues(struct weft_iface *iface, char *why)
{
	const struct verbs_settings *settings = &iface->settings;
	unsigned int receives = VERBS_RECEIVE_BATCH + settings->rx_depth +
				settings->queue_pairs * VERBS_PEER_BUFFERS;
	unsigned int peers =
		MIN(MAX(settings->queue_pairs / 8, FIRST_CQ_PEERS_MIN),
		    FIRST_CQ_PEERS_MAX);
	int status;

	iface->channel = ibv_create_comp_channel(iface->port.context);
	if (!iface->channel)
		return verbs_explain_errno(why, errno,
					   "create a completion channel");
	status = verbs_cq_create(iface, receives + settings->tx_depth,
				 receives + peers * settings->tx_depth,
				 &iface->cq, why);
	if (status)
		return status;
	iface->cq.spare -= receives;
	status = create_receives(iface, receives, why);
	if (status)
		return status;
	return verbs_pool_grow(&iface->pool, iface->pd->ibv,
			       settings->tx_buffers, why);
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
}

static int watch(struct weft_iface *iface, int fd, char *why)
{
	int status;

	if (fcntl(fd, F_SETFL, O_NONBLOCK))
		return verbs_explain_errno(why, errno, "watch the device");
	status = iface->host->watch(iface->route, fd);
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
	iface->host = info->host;
	iface->pd = info->pd;
	iface->settings = iface->pd->settings;
	iface->port = iface->pd->port;
	set_up_sending(iface);
	status = verbs_events_open(iface, why);
	if (status)
		goto free_iface;
	status = create_queues(iface, why);
	if (status)
		goto destroy_queues;
	status = watch(iface, iface->channel->fd, why);
	if (status)
		goto destroy_queues;
	*out = iface;
	return 0;

destroy_queues:
	destroy_queues(iface);
	verbs_events_close(iface);
free_iface:
	free(iface);
	return status;
}

static void verbs_close(struct weft_iface *iface)
{
	iface->host->unwatch(iface->route, iface->channel->fd);
	while (!LIST_EMPTY(&iface->closing))
		verbs_conn_destroy(LIST_FIRST(&iface->closing));
	destroy_queues(iface);
	verbs_events_close(iface);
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
	.unpack = verbs_unpack,
	.release = verbs_release,
	.put = verbs_put,
	.get = verbs_get,
	.atomic = verbs_atomic,
	.unsent = verbs_unsent,
	.open_pd = verbs_open_pd,
	.close_pd = verbs_close_pd,
	.reg = verbs_reg,
	.dereg = verbs_dereg,
	.copy = verbs_copy,
	.flush = verbs_flush,
	.put_data = verbs_put_data,
};
