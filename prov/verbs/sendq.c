#include <sys/param.h>

#include "sendq.h"

enum {
	POOL_STEP = 8
};

void verbs_refused_post(struct weft_conn *conn, int error)
{
	verbs_conn_fail(conn, -FI_EIO, "cannot post a request: %s",
			strerror(error));
}

void verbs_ring(struct weft_iface *iface)
{
	struct verbs_batch *batch = &iface->batch;
	struct ibv_send_wr *refused;
	int error;

	if (!batch->count)
		return;
	batch->wrs[batch->count - 1].next = NULL;
	batch->count = 0;
	error = ibv_post_send(batch->conn->qp, batch->wrs, &refused);
	if (unlikely(error))
		verbs_refused_post(batch->conn, error);
}

static struct ibv_sge copy_inline(uint8_t *to, const struct ibv_send_wr *wr)
{
	struct ibv_sge all = {.addr = (uintptr_t)to};

	for (int i = 0; i < wr->num_sge; i++) {
		/* NOLINTNEXTLINE(performance-no-int-to-ptr) */
		memcpy(to + all.length, (void *)(uintptr_t)wr->sg_list[i].addr,
		       wr->sg_list[i].length);
		all.length += wr->sg_list[i].length;
	}
	return all;
}

void verbs_post(struct weft_conn *conn, const struct ibv_send_wr *wr)
{
	const struct verbs_slot *slot = verbs_slot(conn, conn->posted);
	struct verbs_batch *batch = &conn->iface->batch;
	struct ibv_send_wr *copy;

	if (batch->conn != conn)
		verbs_ring(conn->iface);
	batch->conn = conn;
	copy = &batch->wrs[batch->count];
	*copy = *wr;
	copy->next = copy + 1;
	if (wr->num_sge) {
		copy->sg_list = &batch->sges[batch->count];
		copy->num_sge = 1;
		*copy->sg_list =
			wr->send_flags & IBV_SEND_INLINE
				? copy_inline(batch->inlined[batch->count], wr)
				: *wr->sg_list;
	}
	verbs_number(conn, copy,
		     wr->send_flags & IBV_SEND_SIGNALED ||
			     !verbs_slot_is_empty(slot));
	if (++batch->count == VERBS_POST_BATCH)
		verbs_ring(conn->iface);
}

/* The first request of a backlog may be its only one, so it never waits. */
static bool is_amid_backlog(struct weft_conn *conn)
{
	const struct verbs_batch *batch = &conn->iface->batch;
	bool moving = conn->backlog_moving;

	if (!(batch->gathering & VERBS_GATHER_BACKLOG) ||
	    conn->backlog_epoch != batch->epoch)
		return false;
	conn->backlog_moving = true;
	return moving && verbs_can_send(conn);
}

void verbs_doorbell(struct weft_conn *conn)
{
	struct weft_iface *iface = conn->iface;

	if (!iface->batch.count || iface->batch.gathering & VERBS_GATHER_POLL)
		return;
	if (is_amid_backlog(conn))
		iface->host->need_poll(iface->route);
	else
		verbs_ring(iface);
}

void verbs_expect_backlog(struct weft_conn *conn)
{
	struct verbs_batch *batch = &conn->iface->batch;

	conn->stalled &= ~VERBS_STALL_CORE;
	conn->backlog_epoch = batch->epoch;
	conn->backlog_moving = false;
	batch->gathering |= VERBS_GATHER_BACKLOG;
}

void verbs_stop_gathering(struct weft_iface *iface)
{
	iface->batch.gathering = 0;
	iface->batch.epoch++;
	verbs_ring(iface);
}

bool verbs_pool_refill(struct weft_iface *iface)
{
	char why[WEFT_REASON_SIZE];

	if (!verbs_pool_grow(&iface->pool, iface->pd->ibv, POOL_STEP, why))
		return true;
	verbs_warn_of_pinning(iface->pd, why);
	return false;
}
