/* Polling for completions, and sleeping until one comes. */
#include <errno.h>
#include <sys/param.h>

#include "sendq.h"

enum {
	UPKEEP_INTERVAL = 4096 /* polls; upkeep makes a system call */
};

int verbs_cq_create(struct weft_iface *iface, unsigned int least,
		    unsigned int wanted, struct verbs_cq *cq, char *why)
{
	unsigned int most = iface->port.device.max_cqe;
	unsigned int size = MAX(least, MIN(wanted, most));

	cq->cq = ibv_create_cq(iface->port.context, (int)size, iface,
			       iface->channel, 0);
	if (!cq->cq)
		return verbs_explain_errno(why, errno,
					   "create a completion queue");
	cq->spare = size;
	return 0;
}

static __attribute__((cold)) void report(struct weft_conn *conn,
					 const struct ibv_wc *wc)
{
	struct verbs_port *port = &conn->iface->port;
	char why[WEFT_REASON_SIZE];

	if (conn->state != VERBS_OPEN)
		return;
	if (verbs_port_refresh(port, why))
		verbs_conn_fail(conn, -FI_ENETDOWN, "%s", why);
	else if (wc->status == IBV_WC_RETRY_EXC_ERR)
		verbs_conn_fail(conn, -FI_EHOSTUNREACH,
				"the peer does not answer on %s; it has gone, "
				"or the network drops its packets",
				port->name);
	else
		verbs_conn_fail(conn, -FI_EIO,
				"a request failed on %s: %s (vendor code %#x)",
				port->name, ibv_wc_status_str(wc->status),
				wc->vendor_err);
}

/* A completion also stands for the unsignalled requests before it. */
static void retire_through(struct weft_conn *conn, uint32_t sequence)
{
	uint32_t count = sequence + 1 - conn->retired;

	assert(count > 0 && count <= conn->posted - conn->retired);
	assert(count <= conn->iface->signal_mask + 1);
	for (uint32_t i = conn->retired; i != sequence; i++)
		assert(verbs_slot_is_empty(verbs_slot(conn, i)));
	conn->retired += count;
	conn->room += count;
}

/* Room or credit has come.  What waits for it goes before anything new. */
static WEFT_NOINLINE void resume(struct weft_conn *conn)
{
	if (conn->state != VERBS_OPEN)
		return;
	if (conn->stalled & VERBS_STALL_ATOMIC)
		verbs_atomic_resume(conn);
	if (conn->stalled & VERBS_STALL_FLUSH)
		verbs_flush_resume(conn);
	if (conn->stalled & VERBS_STALL_FRAGMENTS)
		verbs_fragments_resume(conn);
	if (conn->stalled & VERBS_STALL_CREDIT)
		verbs_credit_review(conn);
	verbs_doorbell(conn);
}

/* Only what the core has queued comes in a row, after this poll. */
static inline void release_backlog(struct weft_conn *conn)
{
	if (unlikely(conn->stalled & VERBS_STALL_CORE) && conn->room)
		verbs_expect_backlog(conn);
}

static WEFT_NOINLINE void sent(struct weft_conn *conn, const struct ibv_wc *wc)
{
	uint32_t sequence = wc->wr_id >> 1;
	struct verbs_slot *slot = verbs_slot(conn, sequence);
	uint32_t flushed = slot->flushed;
	struct weft_op *op = slot->op;

	if (unlikely(wc->status != IBV_WC_SUCCESS))
		report(conn, wc);
	if (unlikely(conn->state != VERBS_OPEN)) {
		verbs_slot_clear(conn, slot);
		return;
	}
	retire_through(conn, sequence);
	if (slot->copy_to)
		memcpy(slot->copy_to, slot->buffer->frame, slot->length);
	verbs_slot_clear(conn, slot);
	if (unlikely(conn->stalled))
		resume(conn);
	if (!LIST_EMPTY(&conn->iface->transferring))
		verbs_transfers_resume(conn->iface);
	if (op)
		conn->iface->host->complete(op, 0);
	if (flushed)
		verbs_flush_done(conn, flushed);
	release_backlog(conn);
}

static inline void take_grant(struct weft_conn *conn, uint32_t grant)
{
	conn->credit.left += grant;
	if (unlikely(conn->stalled) && grant) {
		resume(conn);
		release_backlog(conn);
	}
}

static void received_send(struct weft_conn *conn, uint32_t immediate,
			  const struct verbs_frame *frame, size_t length)
{
	uint32_t kind = immediate >> VERBS_KIND_SHIFT;

	if (kind != VERBS_UPDATE)
		verbs_credit_charge(&conn->credit, 1);
	if (kind == VERBS_RETURN)
		verbs_credit_take_back(conn, immediate >> VERBS_CREDIT_BITS &
						     VERBS_WINDOW_MAX);
	take_grant(conn, immediate & VERBS_WINDOW_MAX);
	if (kind == VERBS_FRAGMENT || kind == VERBS_LAST_FRAGMENT)
		verbs_fragment_received(conn, frame, length,
					kind == VERBS_LAST_FRAGMENT);
	else if (kind == VERBS_NOTICE && length == sizeof(frame->header))
		conn->iface->host->written(conn->peer, frame->header.word[0],
					   frame->header.word[1]);
	else if (kind == VERBS_RECALL)
		conn->credit.recalled = true;
	else if (kind != VERBS_UPDATE && kind != VERBS_RETURN)
		verbs_conn_cut_off(conn, -FI_EIO,
				   "the peer sent a malformed frame");
}

/* Anything but a whole frame. */
static WEFT_NOINLINE void received_other(struct weft_conn *conn,
					 const struct ibv_wc *wc,
					 const struct verbs_frame *frame)
{
	if (wc->status != IBV_WC_SUCCESS) {
		report(conn, wc);
		return;
	}
	if (wc->opcode == IBV_WC_RECV_RDMA_WITH_IMM) {
		verbs_credit_charge(&conn->credit, 1);
		conn->iface->host->written(conn->peer, be32toh(wc->imm_data),
					   wc->byte_len);
	} else {
		received_send(conn, be32toh(wc->imm_data), frame, wc->byte_len);
	}
	verbs_credit_review(conn);
}

static inline void dispatch(struct weft_iface *iface, struct weft_conn *conn,
			    const struct ibv_wc *wc,
			    const struct verbs_frame *frame)
{
	uint32_t immediate = be32toh(wc->imm_data);

	if (unlikely(wc->status != IBV_WC_SUCCESS ||
		     wc->opcode != IBV_WC_RECV ||
		     immediate > VERBS_WINDOW_MAX ||
		     wc->byte_len < sizeof(frame->header))) {
		received_other(conn, wc, frame);
		return;
	}
	verbs_credit_charge(&conn->credit, 1);
	take_grant(conn, immediate);
	iface->host->deliver(conn->peer, &frame->header, frame->payload,
			     wc->byte_len - sizeof(frame->header));
	if (unlikely(conn->credit.spent % VERBS_RENEW_INTERVAL == 0))
		verbs_credit_renew(conn);
	/* A reply may have paid meanwhile. */
	if (unlikely(verbs_credit_is_due(&conn->credit)))
		verbs_credit_review(conn);
}

static inline void received(struct weft_iface *iface, struct weft_conn *conn,
			    const struct ibv_wc *wc)
{
	/* NOLINTNEXTLINE(performance-no-int-to-ptr) */
	struct verbs_buffer *buffer = (void *)(uintptr_t)wc->wr_id;
	struct verbs_receives *receives = &iface->receives;

	if (conn && conn->peer)
		dispatch(iface, conn, wc, buffer->frame);
	buffer->wr.next = receives->spent;
	receives->spent = &buffer->wr;
	if (--receives->until_post == 0 && verbs_receives_post(receives))
		verbs_iface_fail(iface, "cannot post receives");
}

WEFT_INLINE void handle(struct weft_iface *iface, const struct ibv_wc *wc)
{
	struct weft_conn *conn = verbs_conn_find(iface, wc->qp_num);

	if (!(wc->wr_id & VERBS_SEND_TAG))
		received(iface, conn, wc);
	else if (conn)
		sent(conn, wc);
}

static inline int take(struct weft_iface *iface, const struct verbs_cq *cq,
		       int most, struct ibv_wc *wcs)
{
	int count = ibv_poll_cq(cq->cq, most, wcs);

	if (unlikely(count < 0)) {
		verbs_iface_fail(iface, "cannot poll for completions");
		return 0;
	}
	return count;
}

static WEFT_NOINLINE void handle_several(struct weft_iface *iface,
					 const struct ibv_wc *wcs, int count)
{
	iface->batch.gathering |= VERBS_GATHER_POLL;
	for (int i = 0; i < count; i++)
		handle(iface, &wcs[i]);
	iface->batch.gathering &= ~VERBS_GATHER_POLL;
	verbs_ring(iface);
}

static WEFT_NOINLINE void upkeep(struct weft_iface *iface, bool emptied)
{
	iface->until_upkeep = UPKEEP_INTERVAL;
	verbs_events_read(iface);
	verbs_drain(iface, emptied);
	verbs_transfers_resume(iface);
}

int verbs_poll(struct weft_iface *iface)
{
	const struct verbs_cq *cq = &iface->cq;
	struct ibv_wc wcs[VERBS_POLL_BATCH];
	int total = 0;

	if (unlikely(iface->batch.gathering))
		verbs_stop_gathering(iface);
	if (unlikely(iface->has_early)) {
		iface->has_early = false;
		handle_several(iface, &iface->early, 1);
		total++;
	}
	do {
		int count = take(iface, cq, VERBS_POLL_BATCH, wcs);

		if (count == 1)
			handle(iface, wcs);
		else if (count)
			handle_several(iface, wcs, count);
		total += count;
		cq = cq->next;
	} while (cq);
	/* Callbacks may have made requests of a backlog. */
	if (total && unlikely(iface->batch.count))
		verbs_ring(iface);
	if (unlikely(iface->until_upkeep-- == 0))
		upkeep(iface, total < VERBS_POLL_BATCH);
	return total;
}

int verbs_arm(struct weft_iface *iface)
{
	struct ibv_cq *woken;
	void *context;

	verbs_stop_gathering(iface);
	while (ibv_get_cq_event(iface->channel, &woken, &context) == 0)
		ibv_ack_cq_events(woken, 1);
	verbs_events_read(iface);
	if (iface->closing_count)
		iface->until_upkeep = 0;
	if (verbs_drain_is_due(iface))
		return WEFT_RETRY;
	/* Only completions that come after the request raise an event, so look
	 * once more. */
	for (const struct verbs_cq *cq = &iface->cq; cq && !iface->has_early;
	     cq = cq->next) {
		if (ibv_req_notify_cq(cq->cq, 0))
			verbs_iface_fail(iface, "cannot wait for completions");
		iface->has_early = take(iface, cq, 1, &iface->early);
	}
	return iface->has_early ? WEFT_RETRY : 0;
}
