/*
 * Frames, as eager active messages.  UCX promises them no order, so they are
 * numbered.  It would also queue them without limit, so a connection takes no
 * frame while UCX holds an earlier one.
 */
#include <stdlib.h>
#include <string.h>

#include "ucx.h"

/* A frame that overtook another. */
struct ucx_early_frame {
	struct ucx_early_frame *next;
	uint16_t number;
	size_t length;
	struct weft_header header;
	char payload[];
};

/*
 * UCX reads a longer payload through this datatype, whose buffer is the
 * request.  What it does not take at once can then be moved out of the caller's
 * memory behind its back, and only a frame that has to wait is copied twice.
 */
static void *start_pack(void *context, const void *request, size_t count)
{
	return (void *)request;
}

static size_t packed_size(void *state)
{
	const struct ucx_request *request = state;

	return request->length;
}

static size_t pack(void *state, size_t offset, void *destination, size_t room)
{
	const struct ucx_request *request = state;
	size_t left = request->length - offset;
	size_t length = left < room ? left : room;

	memcpy(destination, (const char *)request->local + offset, length);
	return length;
}

static void finish_pack(void *state)
{
}

const ucp_generic_dt_ops_t ucx_frame_type_ops = {
	.start_pack = start_pack,
	.packed_size = packed_size,
	.pack = pack,
	.finish = finish_pack,
};

static size_t header_length(const struct ucx_frame_header *header)
{
	return header->core.word[2] ? sizeof(*header) : UCX_FRAME_HEADER_MIN;
}

static void unblock(struct ucx_request *request)
{
	request->conn->blocked = request->conn->failed;
}

static WEFT_NOINLINE int send_by_request(struct weft_conn *conn,
					 const struct ucx_frame_header *header,
					 const void *payload, size_t length)
{
	struct ucx_request *request = ucx_request_new(conn, NULL);
	ucp_request_param_t param = ucx_request_param(request);
	ucs_status_ptr_t handle;
	int ret;

	if (!request)
		return WEFT_RETRY;
	request->frame = *header;
	request->local = (void *)payload;
	request->length = length;
	request->finish = unblock;
	/* Once UCX has part of the frame, it is too late to lack memory. */
	if (length && !ucx_request_add_copy(request))
		return WEFT_RETRY;

	param.op_attr_mask |= UCP_OP_ATTR_FIELD_FLAGS;
	param.flags = UCP_AM_SEND_FLAG_EAGER;
	if (length) {
		param.op_attr_mask |= UCP_OP_ATTR_FIELD_DATATYPE;
		param.datatype = conn->iface->frame_type;
	}
	handle = ucp_am_send_nbx(conn->ep, UCX_MESSAGE_FRAME, &request->frame,
				 header_length(header), request, length > 0,
				 &param);
	ret = ucx_request_track(request, handle);
	if (ret != WEFT_POSTED)
		return ret;
	conn->blocked = true;
	if (length)
		request->local = memcpy(request->copy, payload, length);
	return WEFT_DONE;
}

static bool send_at_once(const struct weft_conn *conn, enum ucx_message id,
			 const void *header, size_t header_length,
			 const void *payload, size_t length)
{
	static const ucp_request_param_t param = {
		.op_attr_mask = UCP_OP_ATTR_FLAG_FORCE_IMM_CMPL |
				UCP_OP_ATTR_FIELD_MEMORY_TYPE,
		.memory_type = UCS_MEMORY_TYPE_HOST,
	};

	return !ucp_am_send_nbx(conn->ep, id, header, header_length, payload,
				length, &param);
}

static WEFT_NOINLINE int send_any(struct weft_conn *conn,
				  const struct weft_header *header,
				  const void *payload, size_t length)
{
	struct ucx_frame_header wire;

	if (conn->blocked)
		return WEFT_RETRY;
	wire.conn = conn->remote_id;
	wire.number = conn->next_sent++;
	wire.core = *header;
	if (send_at_once(conn, UCX_MESSAGE_FRAME, &wire, header_length(&wire),
			 payload, length))
		return WEFT_DONE;
	return send_by_request(conn, &wire, payload, length);
}

static WEFT_NOINLINE int send_words_later(struct weft_conn *conn,
					  const struct ucx_words_frame *frame,
					  size_t length)
{
	const struct ucx_frame_header wire = {
		frame->conn, frame->number, {{frame->word0, frame->word1}}};

	return send_by_request(conn, &wire, frame->payload, length);
}

int ucx_send(struct weft_conn *conn, const struct weft_header *header,
	     const void *payload, size_t length)
{
	const size_t word = sizeof(uint64_t), last = length - word;
	struct ucx_words_frame frame;

	if (last > word || header->word[0] >> 32 || header->word[2] ||
	    conn->blocked)
		return send_any(conn, header, payload, length);
	frame.conn = conn->remote_id;
	frame.number = conn->next_sent++;
	frame.word0 = (uint32_t)header->word[0];
	frame.word1 = header->word[1];
	memcpy(frame.payload, payload, word);
	memcpy(frame.payload + last, (const char *)payload + last, word);
	if (send_at_once(conn, UCX_MESSAGE_WORDS, NULL, 0, &frame,
			 UCX_WORDS_HEADER + length))
		return WEFT_DONE;
	return send_words_later(conn, &frame, length);
}

__attribute__((cold)) static void hold(struct weft_conn *conn, uint16_t number,
				       const struct weft_header *header,
				       const void *payload, size_t length)
{
	struct ucx_early_frame *frame = malloc(sizeof(*frame) + length);

	if (!frame) {
		ucx_conn_fail(conn, UCS_ERR_NO_MEMORY);
		return;
	}
	frame->number = number;
	frame->length = length;
	frame->header = *header;
	memcpy(frame->payload, payload, length);
	frame->next = conn->early;
	conn->early = frame;
}

static struct ucx_early_frame *take_next(struct weft_conn *conn)
{
	struct ucx_early_frame **link = &conn->early, *frame;

	while ((frame = *link) && frame->number != conn->next_received)
		link = &frame->next;
	if (frame)
		*link = frame->next;
	return frame;
}

__attribute__((cold)) static void reorder(struct weft_conn *conn,
					  uint16_t number,
					  const struct weft_header *header,
					  const void *payload, size_t length)
{
	struct ucx_early_frame *frame;

	if (number != conn->next_received) {
		hold(conn, number, header, payload, length);
		return;
	}
	conn->next_received++;
	conn->host->deliver(conn->peer, header, payload, length);
	while ((frame = take_next(conn))) {
		conn->next_received++;
		conn->host->deliver(conn->peer, &frame->header, frame->payload,
				    frame->length);
		free(frame);
	}
}

static inline void take(struct weft_conn *conn, uint16_t number,
			const struct weft_header *header, const void *payload,
			size_t length)
{
	if (!conn)
		return;
	if (number != conn->next_received || conn->early) {
		reorder(conn, number, header, payload, length);
		return;
	}
	conn->next_received++;
	conn->host->deliver(conn->peer, header, payload, length);
}

ucs_status_t ucx_frame_arrived(void *argument, const void *header,
			       size_t header_length, void *payload,
			       size_t length, const ucp_am_recv_param_t *param)
{
	const struct ucx_frame_header *wire = header;
	struct weft_header core;

	if (header_length < UCX_FRAME_HEADER_MIN ||
	    param->recv_attr & UCP_AM_RECV_ATTR_FLAG_RNDV)
		return UCS_OK;
	core.word[0] = wire->core.word[0];
	core.word[1] = wire->core.word[1];
	core.word[2] = header_length == sizeof(*wire) ? wire->core.word[2] : 0;
	take(ucx_conn_find(argument, wire->conn), wire->number, &core, payload,
	     length);
	return UCS_OK;
}

ucs_status_t ucx_words_arrived(void *argument, const void *header,
			       size_t header_length, void *data, size_t length,
			       const ucp_am_recv_param_t *param)
{
	const struct ucx_words_frame *frame = data;

	if (length >= UCX_WORDS_HEADER &&
	    !(param->recv_attr & UCP_AM_RECV_ATTR_FLAG_RNDV))
		take(ucx_conn_find(argument, frame->conn), frame->number,
		     &(struct weft_header){{frame->word0, frame->word1}},
		     frame->payload, length - UCX_WORDS_HEADER);
	return UCS_OK;
}

void ucx_frames_discard(struct weft_conn *conn)
{
	struct ucx_early_frame *frame, *next;

	for (frame = conn->early; frame; frame = next) {
		next = frame->next;
		free(frame);
	}
}
