/*
 * Sending frames.  One that is longer than a buffer goes in fragments, each as
 * soon as it has credit, and the receiver joins them.
 */
#include <stdlib.h>
#include <sys/param.h>

#include "sendq.h"

/* The device copies the frame while it is posted, so nobody waits for its
 * completion. */
static inline struct ibv_send_wr *
inline_request(struct weft_conn *conn, const struct weft_header *header,
	       const void *payload, size_t length)
{
	struct weft_iface *iface = conn->iface;
	struct ibv_send_wr *wr = &iface->inline_wr;

	iface->inline_sge[0].addr = (uintptr_t)header;
	iface->inline_sge[1].addr = (uintptr_t)payload;
	iface->inline_sge[1].length = length;
	/* To some devices an element of length 0 means 2 GiB. */
	wr->num_sge = length ? 2 : 1;
	wr->send_flags = IBV_SEND_INLINE;
	wr->imm_data = verbs_credit_pay(&conn->credit, VERBS_FRAME);
	conn->credit.left--;
	return wr;
}

static void post_inline(struct weft_conn *conn,
			const struct weft_header *header, const void *payload,
			size_t length)
{
	struct ibv_send_wr *wr = inline_request(conn, header, payload, length);

	if (conn->signal_next)
		wr->send_flags |= IBV_SEND_SIGNALED;
	conn->signal_next = false;
	verbs_post(conn, wr);
}

static void post_buffer(struct weft_conn *conn, struct verbs_buffer *buffer,
			enum verbs_kind kind)
{
	struct ibv_sge sge = buffer->sge;
	const struct ibv_send_wr wr = {
		.sg_list = &sge,
		.num_sge = 1,
		.opcode = IBV_WR_SEND_WITH_IMM,
		.imm_data = verbs_credit_pay(&conn->credit, kind),
	};

	sge.length = buffer->used;
	conn->credit.left--;
	verbs_slot(conn, conn->posted)->buffer = buffer;
	verbs_post(conn, &wr);
}

void verbs_fragments_resume(struct weft_conn *conn)
{
	struct verbs_buffer *buffer;

	while ((buffer = SLIST_FIRST(&conn->fragments)) && conn->room &&
	       conn->credit.left) {
		SLIST_REMOVE_HEAD(&conn->fragments, link);
		post_buffer(conn, buffer,
			    SLIST_EMPTY(&conn->fragments) ? VERBS_LAST_FRAGMENT
							  : VERBS_FRAGMENT);
	}
	if (buffer)
		conn->stalled |= VERBS_STALL_FRAGMENTS;
	else
		conn->stalled &= ~VERBS_STALL_FRAGMENTS;
}

static uint32_t buffers_for(size_t length)
{
	return howmany(sizeof(struct weft_header) + length,
		       sizeof(struct verbs_frame));
}

/* The buffers are there to take. */
static void post_copy(struct weft_conn *conn, const struct weft_header *header,
		      const uint8_t *payload, size_t length)
{
	struct verbs_buffer *buffer = verbs_buffer_pop(conn), *next;
	size_t done = MIN(length, VERBS_BUFFER_PAYLOAD);

	buffer->frame->header = *header;
	buffer->used = sizeof(*header) + done;
	if (length)
		memcpy(buffer->frame->payload, payload, done);
	if (done == length) {
		post_buffer(conn, buffer, VERBS_FRAME);
		return;
	}
	SLIST_INSERT_HEAD(&conn->fragments, buffer, link);
	for (; done < length; done += next->used, buffer = next) {
		next = verbs_buffer_pop(conn);
		next->used = MIN(length - done, sizeof(*next->frame));
		memcpy(next->frame, payload + done, next->used);
		SLIST_INSERT_AFTER(buffer, next, link);
	}
	verbs_fragments_resume(conn);
}

static inline bool fits_inline(const struct weft_conn *conn, size_t length)
{
	return sizeof(struct weft_header) + length <= conn->iface->inline_size;
}

/* Out of line, to keep its stack frame off the inline path. */
static WEFT_NOINLINE int send_slowly(struct weft_conn *conn,
				     const struct weft_header *header,
				     const void *payload, size_t length)
{
	assert(length <= VERBS_MAX_FRAME);
	if (!verbs_can_send(conn))
		return verbs_refuse(conn);
	if (fits_inline(conn, length))
		post_inline(conn, header, payload, length);
	else if (verbs_may_take(conn, buffers_for(length)))
		post_copy(conn, header, payload, length);
	else
		return verbs_refuse(conn);
	verbs_doorbell(conn);
	return conn->state == VERBS_OPEN ? WEFT_DONE : WEFT_RETRY;
}

int verbs_send(struct weft_conn *conn, const struct weft_header *header,
	       const void *payload, size_t length)
{
	struct ibv_send_wr *wr, *refused;
	int error;

	if (unlikely(!verbs_can_send(conn) || !fits_inline(conn, length) ||
		     conn->iface->batch.gathering))
		return send_slowly(conn, header, payload, length);
	assert(!conn->iface->batch.count);
	wr = inline_request(conn, header, payload, length);
	verbs_number(conn, wr, conn->signal_next);
	conn->signal_next = false;
	error = ibv_post_send(conn->qp, wr, &refused);
	if (likely(!error))
		return WEFT_DONE;
	verbs_refused_post(conn, error);
	return WEFT_RETRY;
}

/* A payload that may be cut is cut to one buffer, and so copied only once. */
void *verbs_reserve(struct weft_conn *conn, size_t least, size_t *length)
{
	struct weft_iface *iface = conn->iface;

	if (least <= VERBS_BUFFER_PAYLOAD)
		*length = MIN(*length, VERBS_BUFFER_PAYLOAD);
	if (!verbs_can_send(conn) ||
	    !verbs_may_take(conn, buffers_for(*length))) {
		verbs_refuse(conn);
		return NULL;
	}
	iface->reserved =
		*length <= VERBS_BUFFER_PAYLOAD ? verbs_buffer_pop(conn) : NULL;
	return iface->reserved ? iface->reserved->frame->payload
			       : iface->long_payload;
}

void verbs_commit(struct weft_conn *conn, const struct weft_header *header,
		  size_t length)
{
	struct verbs_buffer *buffer = conn->iface->reserved;

	if (!buffer) {
		post_copy(conn, header, conn->iface->long_payload, length);
	} else if (fits_inline(conn, length)) {
		post_inline(conn, header, buffer->frame->payload, length);
		verbs_buffer_return(conn, buffer);
	} else {
		buffer->frame->header = *header;
		buffer->used = sizeof(*header) + length;
		post_buffer(conn, buffer, VERBS_FRAME);
	}
	verbs_doorbell(conn);
}

void verbs_fragment_received(struct weft_conn *conn, const void *fragment,
			     size_t length, bool last)
{
	const size_t lead = sizeof(struct weft_header);
	const size_t most = lead + VERBS_MAX_FRAME;

	if (conn->assembled + length > most ||
	    conn->assembled + length < lead) {
		verbs_conn_cut_off(conn, -FI_EIO,
				   "the peer sent a malformed fragment");
		return;
	}
	if (!conn->assembly)
		conn->assembly = malloc(most);
	if (!conn->assembly) {
		verbs_conn_cut_off(conn, -FI_ENOMEM, "out of memory");
		return;
	}
	memcpy(conn->assembly + conn->assembled, fragment, length);
	conn->assembled += length;
	if (!last)
		return;
	conn->iface->host->deliver(conn->peer, (const void *)conn->assembly,
				   conn->assembly + lead,
				   conn->assembled - lead);
	free(conn->assembly);
	conn->assembly = NULL;
	conn->assembled = 0;
}
