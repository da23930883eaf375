/*
 * The end of a connection.
 *
 * Destroying a queue pair at once would lose the shared receive buffers that it
 * has taken.  So it is only stopped, and destroyed when the device has said
 * that it takes no more, and the completions up to then have been polled.
 */
#include <stdlib.h>

#include "sendq.h"

/* Some drivers never say it.  Soft-RoCE in Linux 6.1 is one, but it
 * keeps the completions of a destroyed queue pair. */
#define DRAIN_TIME (2 * WEFT_SECOND)
#define SOFT_ROCE_DRAIN_TIME (2 * WEFT_MS)

enum {
	DRAINING_UPKEEP_INTERVAL = 64 /* polls */
};

static void drop_unposted(struct weft_conn *conn)
{
	struct verbs_buffer *buffer;

	while ((buffer = SLIST_FIRST(&conn->fragments))) {
		SLIST_REMOVE_HEAD(&conn->fragments, link);
		verbs_buffer_return(conn, buffer);
	}
	verbs_slot_clear(conn, &conn->deferred_atomic.slot);
	if (conn->transfer.temp_mr)
		ibv_dereg_mr(conn->transfer.temp_mr);
	if (conn->transfer.steps)
		LIST_REMOVE(conn, transferring);
}

void verbs_disconnect(struct weft_conn *conn)
{
	struct weft_iface *iface = conn->iface;
	struct ibv_qp_attr attr = {.qp_state = IBV_QPS_ERR};
	bool was_receiving = conn->qp->state != IBV_QPS_INIT;

	conn->state = VERBS_CLOSING;
	conn->peer = NULL;
	conn->room = 0;
	verbs_ring(iface);
	if (was_receiving)
		ibv_modify_qp(conn->qp, &attr, IBV_QP_STATE);
	for (uint32_t i = 0; i <= iface->slot_mask; i++)
		verbs_slot_abandon(conn, &conn->slots[i]);
	drop_unposted(conn);
	free(conn->assembly);
	verbs_credit_unlist(conn);
	conn->closed_at = weft_now();
	LIST_INSERT_HEAD(&iface->closing, conn, closing);
	iface->closing_count++;
	iface->until_upkeep = 0;
	if (!was_receiving)
		verbs_conn_destroy(conn);
}

void verbs_conn_destroy(struct weft_conn *conn)
{
	struct weft_iface *iface = conn->iface;

	ibv_destroy_qp(conn->qp);
	for (uint32_t i = 0; i <= iface->slot_mask; i++)
		verbs_slot_clear(conn, &conn->slots[i]);
	assert(conn->buffers == 0 && conn->temp_mr_count == 0);
	verbs_credit_close(conn);
	conn->send_cq->spare += iface->settings.tx_depth;
	iface->qp_count--;
	iface->closing_count--;
	LIST_REMOVE(conn, bucket);
	LIST_REMOVE(conn, closing);
	free(conn);
}

static bool has_drained(const struct weft_conn *conn)
{
	if (conn->last_wqe_reached && conn->buffers == 0)
		return true;
	return weft_now() - conn->closed_at >=
	       (verbs_is_soft_roce(&conn->iface->port) ? SOFT_ROCE_DRAIN_TIME
						       : DRAIN_TIME);
}

bool verbs_drain_is_due(const struct weft_iface *iface)
{
	const struct weft_conn *conn;

	LIST_FOREACH(conn, &iface->closing, closing)
		if (has_drained(conn))
			return true;
	return false;
}

/* Under heavy traffic no poll empties the queues, but so many polls take all
 * that is in them now. */
static uint32_t polls_to_drain(const struct weft_conn *conn)
{
	return (conn->iface->cq.cq->cqe + conn->send_cq->cq->cqe) /
		       VERBS_POLL_BATCH +
	       1;
}

void verbs_drain(struct weft_iface *iface, bool emptied)
{
	struct weft_conn *next;

	if (iface->closing_count)
		iface->until_upkeep = DRAINING_UPKEEP_INTERVAL;
	for (struct weft_conn *conn = LIST_FIRST(&iface->closing); conn;
	     conn = next) {
		next = LIST_NEXT(conn, closing);
		if (conn->state != VERBS_DRAINED) {
			if (!has_drained(conn))
				continue;
			conn->state = VERBS_DRAINED;
			conn->polls_to_drain = polls_to_drain(conn);
		} else if (emptied || !--conn->polls_to_drain) {
			verbs_conn_destroy(conn);
			continue;
		}
		iface->until_upkeep = 0;
	}
}
