/* Making and destroying connections. */
#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "sendq.h"

enum {
	CQ_GROWTH = 4
};

/* Not every device can resize a completion queue, so a full one is joined by a
 * larger one. */
static int add_cq(struct weft_iface *iface, struct verbs_cq *last, char *why)
{
	struct verbs_cq *cq = calloc(1, sizeof(*cq));
	int status;

	if (!cq) {
		weft_explain(why, 0, "out of memory");
		return -FI_ENOMEM;
	}
	status = verbs_cq_create(iface, iface->settings.tx_depth,
				 CQ_GROWTH * last->cq->cqe, cq, why);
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

static int initialise_qp(struct weft_conn *conn)
{
	const struct weft_iface *iface = conn->iface;
	struct ibv_qp_attr attr = {
		.qp_state = IBV_QPS_INIT,
		.pkey_index = iface->settings.pkey_index,
		.port_num = iface->port.number,
		.qp_access_flags =
			IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE,
	};

	if (iface->port.device.atomic_cap != IBV_ATOMIC_NONE)
		attr.qp_access_flags |= IBV_ACCESS_REMOTE_ATOMIC;
	return ibv_modify_qp(conn->qp, &attr,
			     IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT |
				     IBV_QP_ACCESS_FLAGS);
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
	error = initialise_qp(conn);
	if (error) {
		ibv_destroy_qp(conn->qp);
		return verbs_explain_errno(why, error, "set up a queue pair");
	}
	conn->qp_num = conn->qp->qp_num;
	conn->first_psn = fresh_psn();
	conn->room = conn->iface->settings.tx_depth;
	return 0;
}

int verbs_prepare(struct weft_iface *iface, struct weft_peer *peer,
		  struct weft_offer *offer, struct weft_conn **out, char *why)
{
	size_t slots = (size_t)iface->slot_mask + 1;
	struct weft_conn *conn;
	int status;

	if (iface->fatal[0])
		return weft_explain(why, -FI_EIO, "%s", iface->fatal);
	status = verbs_port_refresh(&iface->port, why);
	if (status)
		return status;
	conn = calloc(1, sizeof(*conn) + slots * sizeof(conn->slots[0]));
	if (!conn)
		return weft_explain(why, -FI_ENOMEM, "out of memory");
	conn->iface = iface;
	conn->peer = peer;
	status = claim_cq(conn, why);
	if (status)
		goto free_conn;
	status = open_qp(conn, why);
	if (status)
		goto return_cq;
	LIST_INSERT_HEAD(&iface->buckets[conn->qp_num % VERBS_BUCKETS], conn,
			 bucket);
	verbs_path_offer(conn, offer);
	*out = conn;
	return 0;

return_cq:
	conn->send_cq->spare += iface->settings.tx_depth;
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

/* Destroying the queue pair now would lose the shared receive buffers that it
 * has taken.  So it is only stopped, and verbs_upkeep destroys it later. */
void verbs_disconnect(struct weft_conn *conn)
{
	struct weft_iface *iface = conn->iface;
	struct ibv_qp_attr attr = {.qp_state = IBV_QPS_ERR};

	ibv_modify_qp(conn->qp, &attr, IBV_QP_STATE);
	for (uint32_t i = 0; i <= iface->slot_mask; i++)
		verbs_slot_abandon(conn, &conn->slots[i]);
	verbs_slot_clear(conn, &conn->deferred_atomic.slot);
	if (conn->transfer.temp_mr)
		ibv_dereg_mr(conn->transfer.temp_mr);
	if (conn->transfer.length)
		LIST_REMOVE(conn, transferring);
	conn->peer = NULL;
	conn->room = 0;
	conn->state = VERBS_CLOSING;
	conn->closed_at = weft_now();
	LIST_INSERT_HEAD(&iface->closing, conn, closing);
}

void verbs_conn_destroy(struct weft_conn *conn)
{
	struct weft_iface *iface = conn->iface;

	ibv_destroy_qp(conn->qp);
	for (uint32_t i = 0; i <= iface->slot_mask; i++)
		verbs_slot_clear(conn, &conn->slots[i]);
	assert(conn->buffers == 0 && conn->temp_mr_count == 0);
	conn->send_cq->spare += iface->settings.tx_depth;
	LIST_REMOVE(conn, bucket);
	LIST_REMOVE(conn, closing);
	free(conn);
}
