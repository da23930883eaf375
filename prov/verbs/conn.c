/* Making connections, and breaking them. */
#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>

#include "sendq.h"

enum {
	CQ_GROWTH = 4
};

/* Not every device can resize a completion queue, so a full one is joined by a
 * larger one. */
static int add_cq(struct weft_iface *iface, struct verbs_cq *last, char *why)
{
	const struct verbs_settings *settings = &iface->settings;
	uint64_t most =
		(settings->queue_pairs - iface->qp_count) * settings->tx_depth;
	struct verbs_cq *cq = calloc(1, sizeof(*cq));
	int status;

	if (!cq) {
		weft_explain(why, 0, "out of memory");
		return -FI_ENOMEM;
	}
	status = verbs_cq_create(iface, settings->tx_depth,
				 MIN((uint64_t)CQ_GROWTH * last->cq->cqe, most),
				 cq, why);
	if (status) {
		free(cq);
		return status;
	}
	last->next = cq;
	iface->host->need_poll(iface->route); /* it is not armed */
	return 0;
}

static int claim_cq(struct weft_conn *conn, char *why)
{
	unsigned int depth = conn->iface->settings.tx_depth;
	struct verbs_cq *cq;

	for (cq = &conn->iface->cq; cq->spare < depth; cq = cq->next) {
		int status = cq->next ? 0 : add_cq(conn->iface, cq, why);

		if (status)
			return status;
	}
	cq->spare -= depth;
	conn->send_cq = cq;
	return 0;
}

/* Devices do not say how much they take inline, so ask for less until one
 * agrees. */
static struct ibv_qp *create_qp(struct weft_conn *conn)
{
	struct weft_iface *iface = conn->iface;

	for (uint32_t size = iface->inline_size;; size = size * 3 / 4) {
		struct ibv_qp_init_attr init = {
			.qp_context = conn,
			.send_cq = conn->send_cq->cq,
			.recv_cq = iface->cq.cq,
			.srq = iface->receives.srq,
			.cap = {.max_send_wr = iface->settings.tx_depth,
				.max_send_sge = 2,
				.max_inline_data = size},
			.qp_type = IBV_QPT_RC,
		};
		struct ibv_qp *qp = ibv_create_qp(iface->pd->ibv, &init);

		if (qp)
			iface->inline_size = size;
		if (qp || errno != EINVAL || size == 0 || iface->has_made_qp)
			return qp;
	}
}

/* Differs between uses of one queue pair number, so that late packets of the
 * last use are not taken for ours. */
static uint32_t fresh_psn(void)
{
	return weft_now() & 0xffffff;
}

static int open_qp(struct weft_conn *conn, char *why)
{
	int error, status;

	conn->qp = create_qp(conn);
	if (!conn->qp) {
		error = errno;
		status = verbs_explain_errno(why, error, "create a queue pair");
		/* What has worked before is refused only for want of room. */
		return error == EINVAL && conn->iface->has_made_qp ? -FI_ENOSPC
								   : status;
	}
	conn->iface->has_made_qp = true;
	error = verbs_qp_initialise(conn->qp, &conn->iface->port);
	if (error) {
		ibv_destroy_qp(conn->qp);
		return verbs_explain_errno(why, error, "set up a queue pair");
	}
	conn->qp_num = conn->qp->qp_num;
	conn->first_psn = fresh_psn();
	conn->room = conn->iface->settings.tx_depth;
	return 0;
}

/* Those that are draining count too, and only polling ends that.  The core does
 * not poll an interface without connections, but then nothing can call back. */
static bool has_room_for_qp(struct weft_iface *iface)
{
	for (int i = 0; i < 2 && iface->closing_count; i++) {
		iface->until_upkeep = 0;
		if (iface->closing_count == iface->qp_count)
			verbs_poll(iface);
		else
			iface->host->need_poll(iface->route);
	}
	return iface->qp_count < iface->settings.queue_pairs;
}

int verbs_prepare(struct weft_iface *iface, struct weft_peer *peer,
		  struct weft_offer *offer, struct weft_conn **out, char *why)
{
	size_t slots = (size_t)iface->slot_mask + 1;
	struct weft_conn *conn;
	int status;

	if (iface->fatal[0])
		return weft_explain(why, -FI_EIO, "%s", iface->fatal);
	if (!has_room_for_qp(iface))
		return weft_explain(why, -FI_ENOSPC,
				    "all %u queue pairs are in use; raise "
				    "FI_WEFT_VERBS_QUEUE_PAIRS",
				    iface->qp_count);
	status = verbs_port_refresh(&iface->port, why);
	if (status)
		return status;
	conn = calloc(1, sizeof(*conn) + slots * (sizeof(conn->slots[0]) +
						  sizeof(conn->flush.ops[0])));
	if (!conn)
		return weft_explain(why, -FI_ENOMEM, "out of memory");
	conn->iface = iface;
	conn->peer = peer;
	conn->flush.ops = (struct weft_op **)&conn->slots[slots];
	status = verbs_credit_open(conn, why);
	if (status)
		goto free_conn;
	status = claim_cq(conn, why);
	if (status)
		goto close_credit;
	status = open_qp(conn, why);
	if (status)
		goto return_cq;
	LIST_INSERT_HEAD(&iface->buckets[conn->qp_num % VERBS_BUCKETS], conn,
			 bucket);
	iface->qp_count++;
	verbs_path_offer(conn, offer);
	*out = conn;
	return 0;

return_cq:
	conn->send_cq->spare += iface->settings.tx_depth;
close_credit:
	verbs_credit_close(conn);
free_conn:
	free(conn);
	return status;
}

void verbs_conn_fail(struct weft_conn *conn, int status, const char *format,
		     ...)
{
	char why[WEFT_REASON_SIZE];
	va_list arguments;

	if (conn->state != VERBS_OPEN)
		return;
	conn->state = VERBS_BROKEN;
	conn->room = 0;
	va_start(arguments, format);
	vsnprintf(why, sizeof(why), format, arguments);
	va_end(arguments);
	conn->iface->host->fail(conn->peer, status, why);
}

void verbs_conn_cut_off(struct weft_conn *conn, int status, const char *why)
{
	verbs_conn_fail(conn, status, "%s", why);
	conn->peer = NULL;
}
