/* Polling for completions, and sleeping until one comes. */
#include <errno.h>
#include <sys/param.h>

#include "sendq.h"

enum {
	POLL_BATCH = 16,
	UPKEEP_INTERVAL = 4096, /* empty polls; upkeep makes a system call */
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
		assert(!verbs_slot(conn, i)->op &&
		       !verbs_slot(conn, i)->buffer &&
		       !verbs_slot(conn, i)->mr);
	conn->retired += count;
	conn->room += count;
}

static WEFT_NOINLINE void sent(struct weft_conn *conn, const struct ibv_wc *wc)
{
	uint32_t sequence = wc->wr_id >> 1;
	struct verbs_slot *slot = verbs_slot(conn, sequence);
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
	/* Before the core can take the room for something new. */
	if (unlikely(conn->deferred_atomic.slot.buffer))
		verbs_atomic_resume(conn);
	if (!LIST_EMPTY(&conn->iface->transferring))
		verbs_transfers_resume(conn->iface);
	if (op)
		conn->iface->host->complete(op, 0);
}

static __attribute__((cold)) void received_no_frame(struct weft_conn *conn,
						    const struct ibv_wc *wc)
{
	if (wc->status != IBV_WC_SUCCESS)
		report(conn, wc);
	else if (wc->byte_len) /* see verbs_unsent */
		verbs_conn_fail(conn, -FI_EIO,
				"the peer sent a frame with no header");
}

static inline void received(struct weft_iface *iface, struct weft_conn *conn,
			    const struct ibv_wc *wc)
{
	/* NOLINTNEXTLINE(performance-no-int-to-ptr) */
	struct verbs_buffer *buffer = (void *)(uintptr_t)wc->wr_id;
	const struct verbs_frame *frame = buffer->frame;
	struct verbs_receives *receives = &iface->receives;

	if (conn && conn->peer) {
		if (unlikely(wc->status != IBV_WC_SUCCESS ||
			     wc->byte_len < sizeof(frame->header)))
			received_no_frame(conn, wc);
		else
			iface->host->deliver(
				conn->peer, &frame->header, frame->payload,
				wc->byte_len - sizeof(frame->header));
	}
	buffer->wr.next = receives->spent;
	receives->spent = &buffer->wr;
	if (--receives->until_post == 0 && verbs_receives_post(receives))
		verbs_iface_fail(iface, "cannot post receives");
}

static inline void handle(struct weft_iface *iface, const struct ibv_wc *wc)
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

int verbs_poll(struct weft_iface *iface)
{
	const struct verbs_cq *cq = &iface->cq;
	struct ibv_wc wcs[POLL_BATCH];
	int total = 0;

	if (unlikely(iface->has_early)) {
		iface->has_early = false;
		handle(iface, &iface->early);
		total++;
	}
	do {
		int count = take(iface, cq, POLL_BATCH, wcs);

		for (int i = 0; i < count; i++)
			handle(iface, &wcs[i]);
		total += count;
		cq = cq->next;
	} while (cq);
	if (!total && unlikely(iface->until_upkeep-- == 0)) {
		iface->until_upkeep = UPKEEP_INTERVAL;
		verbs_upkeep(iface);
	}
	return total;
}

int verbs_arm(struct weft_iface *iface)
{
	struct ibv_cq *woken;
	void *context;

	while (ibv_get_cq_event(iface->channel, &woken, &context) == 0)
		ibv_ack_cq_events(woken, 1);
	verbs_events_read(iface);
	if (!LIST_EMPTY(&iface->closing))
		iface->until_upkeep = 0;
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
