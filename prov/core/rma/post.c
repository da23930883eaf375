/* Turning a request into an operation for each piece of the target. */
#include "ep/addr.h"
#include "ep/queue.h"
#include "rma/rma.h"

/* The last may be an empty write that reports a native atomic. */
enum {
	OPS_MAX = WEFT_IOV_LIMIT + 1
};

static struct weft_op *new_op(struct weft_peer *peer,
			      const struct weft_rma_request *request,
			      enum weft_op_kind kind,
			      const struct fi_rma_iov *piece)
{
	struct weft_op *op =
		weft_rma_op_new(peer, kind, piece->key, piece->addr);

	if (unlikely(!op))
		return NULL;
	op->flags = request->flags;
	op->context = request->context;

	op->rma.cq_data.data = request->data;
	op->rma.cq_data.length =
		kind == WEFT_OP_ATOMIC ? piece->len : request->length;
	op->rma.wire_flags =
		request->flags & FI_REMOTE_CQ_DATA ? WEFT_WIRE_DATA : 0;
	return op;
}

WEFT_INLINE int read_operand(struct weft_buffer *buffer, size_t offset,
			     char *to, size_t length)
{
	if (unlikely(!weft_buffer_is_plain(buffer)))
		return weft_buffer_read(buffer, offset, to, length);
	if (length)
		weft_copy(to, weft_buffer_base(buffer) + offset, length);
	return 0;
}

/* Copies what the application may reuse, from `offset` of the request. */
static int take_inputs(struct weft_op *op,
		       const struct weft_rma_request *request, size_t offset)
{
	size_t length = op->rma.cq_data.length;
	int ret;

	if (op->kind != WEFT_OP_ATOMIC)
		return op->kind == WEFT_OP_WRITE && op->flags & FI_INJECT
			       ? weft_op_copy_buffer(op)
			       : 0;
	op->rma.datatype = request->datatype;
	op->rma.operation = request->operation;
	op->rma.count = (uint32_t)length / (uint32_t)request->size;
	op->rma.wire_flags |= op->flags & FI_READ ? WEFT_WIRE_FETCH : 0;
	ret = weft_op_make_room(op, request->compare ? 2 * length : length);
	if (!ret && request->operand)
		ret = read_operand(request->operand, offset, op->copy, length);
	if (!ret && request->compare)
		ret = read_operand(request->compare, offset, op->copy + length,
				   length);
	return ret;
}

static int post_whole(struct weft_peer *peer,
		      const struct weft_rma_request *request,
		      struct weft_buffer *buffer)
{
	struct weft_op *op = new_op(
		peer, request, weft_rma_kind(request->flags), request->pieces);
	int ret;

	if (unlikely(!op))
		return -FI_ENOMEM;
	if (likely(weft_buffer_is_plain(buffer))) {
		weft_buffer_set(&op->buffer, weft_buffer_base(buffer),
				buffer->length);
		op->buffer.desc = buffer->desc;
	} else {
		op->buffer = *buffer;
		weft_buffer_set(buffer, NULL, 0);
	}
	if (unlikely(request->layout)) {
		weft_layout_hold(request->layout);
		op->rma.layout = request->layout;
		op->rma.layout_count = request->layout_count;
		op->rma.layout_sent = 0;
	}
	ret = take_inputs(op, request, 0);
	if (unlikely(ret))
		weft_op_free(peer->ep, op);
	else
		weft_queue_post(op);
	return ret;
}

static bool key_comes_again(const struct weft_rma_request *request,
			    size_t index)
{
	for (size_t i = index + 1; i < request->piece_count; i++)
		if (request->pieces[i].key == request->pieces[index].key)
			return true;
	return false;
}

static int make_pieces(struct weft_peer *peer,
		       const struct weft_rma_request *request,
		       struct weft_buffer *buffer, struct weft_op **ops)
{
	size_t offset = 0;
	int ret = 0;

	for (size_t i = 0; !ret && i < request->piece_count; i++) {
		const struct fi_rma_iov *piece = &request->pieces[i];

		ops[i] = new_op(peer, request, weft_rma_kind(request->flags),
				piece);
		if (!ops[i])
			return -FI_ENOMEM;
		if (buffer->length)
			weft_buffer_slice(buffer, offset, piece->len,
					  &ops[i]->buffer);
		if (key_comes_again(request, i))
			ops[i]->rma.wire_flags |= WEFT_WIRE_REPEAT;
		ret = take_inputs(ops[i], request, offset);
		offset += piece->len;
	}
	return ret;
}

/* An atomic may go without a frame, so its CQ data follows in one. */
static struct weft_op *
make_cq_data_write(struct weft_peer *peer,
		   const struct weft_rma_request *request)
{
	struct weft_op *op =
		new_op(peer, request, WEFT_OP_WRITE, request->pieces);

	if (op)
		op->rma.wire_flags |=
			WEFT_WIRE_OF_ATOMIC | WEFT_WIRE_REPEAT |
			(op->flags & FI_READ ? WEFT_WIRE_FETCH : 0);
	return op;
}

/* Only the last piece tells the target, once the others have succeeded. */
static int post_pieces(struct weft_peer *peer,
		       const struct weft_rma_request *request,
		       struct weft_buffer *buffer, bool cq_data_write)
{
	struct weft_op *group =
		new_op(peer, request, WEFT_OP_GROUP, request->pieces);
	struct weft_op *ops[OPS_MAX] = {NULL};
	size_t count = request->piece_count + cq_data_write;
	int ret = group ? make_pieces(peer, request, buffer, ops) : -FI_ENOMEM;

	if (!ret && cq_data_write &&
	    !(ops[count - 1] = make_cq_data_write(peer, request)))
		ret = -FI_ENOMEM;
	if (ret) {
		for (size_t i = 0; i < count && ops[i]; i++)
			weft_op_free(peer->ep, ops[i]);
		if (group)
			weft_op_free(peer->ep, group);
		return ret;
	}
	group->parts = (uint32_t)count;
	for (size_t i = 0; i < count && ops[i]; i++) {
		ops[i]->parent = group;
		if (i)
			ops[i]->flags &= ~FI_FENCE;
		if (i + 1 < count)
			ops[i]->rma.wire_flags =
				(ops[i]->rma.wire_flags & ~WEFT_WIRE_DATA) |
				WEFT_WIRE_PART;
		weft_queue_post(ops[i]);
	}
	return 0;
}

int weft_rma_post(struct weft_ep *ep, const struct weft_rma_request *request,
		  struct weft_buffer *buffer)
{
	bool cq_data_write = request->flags & FI_ATOMIC &&
			     request->flags & FI_REMOTE_CQ_DATA;
	struct weft_peer *peer;
	int ret = weft_ep_get_peer(ep, request->to, &peer);

	if (!ret)
		ret = weft_queue_admit(peer);
	if (!ret)
		ret = weft_ep_classify(ep, buffer);
	if (!ret && request->operand)
		ret = weft_ep_classify(ep, request->operand);
	if (!ret && request->compare)
		ret = weft_ep_classify(ep, request->compare);
	if (!ret)
		ret = likely(request->piece_count == 1 && !cq_data_write)
			      ? post_whole(peer, request, buffer)
			      : post_pieces(peer, request, buffer,
					    cq_data_write);
	weft_buffer_finish(buffer);
	if (request->operand)
		weft_buffer_finish(request->operand);
	if (request->compare)
		weft_buffer_finish(request->compare);
	return ret;
}
