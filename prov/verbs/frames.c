/* Sending frames. */
#include "sendq.h"

/* The device copies the frame while it is posted, so nobody waits for its
 * completion.  Every so many ask for one, to free the send queue. */
static inline bool send_inline(struct weft_conn *conn,
			       const struct weft_header *header,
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
	if (!(conn->posted & iface->signal_mask) || conn->signal_next) {
		wr->send_flags |= IBV_SEND_SIGNALED;
		conn->signalled = conn->posted + 1;
		conn->signal_next = false;
	}
	return verbs_post(conn, wr);
}

/* Always signalled, or an idle connection would keep a shared buffer. */
static bool send_buffer(struct weft_conn *conn, struct verbs_buffer *buffer,
			const struct weft_header *header, size_t length)
{
	struct ibv_sge sge = buffer->sge;
	struct ibv_send_wr wr = {
		.sg_list = &sge,
		.num_sge = 1,
		.opcode = IBV_WR_SEND,
		.send_flags = IBV_SEND_SIGNALED,
	};

	buffer->frame->header = *header;
	sge.length = sizeof(*header) + length;
	verbs_slot(conn, conn->posted)->buffer = buffer;
	conn->signalled = conn->posted + 1;
	return verbs_post(conn, &wr);
}

static inline bool fits_inline(const struct weft_conn *conn, size_t length)
{
	return sizeof(struct weft_header) + length <= conn->iface->inline_size;
}

/* Out of line, to keep its stack frame off the inline path. */
static WEFT_NOINLINE int send_copy(struct weft_conn *conn,
				   const struct weft_header *header,
				   const void *payload, size_t length)
{
	struct verbs_buffer *buffer = verbs_buffer_take(conn);

	if (!buffer)
		return WEFT_RETRY;
	assert(length <= sizeof(buffer->frame->payload));
	if (length)
		memcpy(buffer->frame->payload, payload, length);
	return send_buffer(conn, buffer, header, length) ? WEFT_DONE
							 : WEFT_RETRY;
}

int verbs_send(struct weft_conn *conn, const struct weft_header *header,
	       const void *payload, size_t length)
{
	if (unlikely(!conn->room))
		return WEFT_RETRY;
	if (!fits_inline(conn, length))
		return send_copy(conn, header, payload, length);
	return send_inline(conn, header, payload, length) ? WEFT_DONE
							  : WEFT_RETRY;
}

void *verbs_reserve(struct weft_conn *conn, size_t least, size_t *length)
{
	struct verbs_buffer *buffer = verbs_buffer_take(conn);

	conn->iface->reserved = buffer;
	return buffer ? buffer->frame->payload : NULL;
}

void verbs_commit(struct weft_conn *conn, const struct weft_header *header,
		  size_t length)
{
	struct verbs_buffer *buffer = conn->iface->reserved;

	if (fits_inline(conn, length)) {
		send_inline(conn, header, buffer->frame->payload, length);
		verbs_buffer_return(conn, buffer);
	} else {
		send_buffer(conn, buffer, header, length);
	}
}

/*
 * A frame is safe once the peer's device has acknowledged it.  Most ask for no
 * completion, so an empty send asks in their place.  An empty write would make
 * Soft-RoCE fail the next read that is sent again.
 *
 * Whoever asks once will ask again, so the next frame asks for itself.
 */
size_t verbs_unsent(struct weft_conn *conn)
{
	struct ibv_send_wr wr = {.opcode = IBV_WR_SEND,
				 .send_flags = IBV_SEND_SIGNALED};
	bool expected = conn->signalled - conn->retired - 1 <
			conn->posted - conn->retired;

	conn->signal_next = true;
	if (conn->posted != conn->retired && !expected && conn->room &&
	    verbs_post(conn, &wr))
		conn->signalled = conn->posted;
	return conn->posted - conn->retired;
}
