/* Turning a request into an operation for each piece of the target. */
#include "ep/addr.h"
#include "ep/queue.h"
#include "memory/arithmetic.h"
#include "rma/rma.h"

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
	if (unlikely(peer->ep->orders_sends) && kind != WEFT_OP_GROUP)
		weft_queue_order(op, true);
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

/* Adds an operation for each piece, and for each frame of a long atomic. */
static int make_pieces(struct weft_peer *peer,
		       const struct weft_rma_request *request,
		       struct weft_buffer *buffer, struct weft_ops *ops)
{
	size_t most = request->flags & FI_ATOMIC ? WEFT_ATOMIC_BYTES : SIZE_MAX;
	size_t offset = 0, index = 0, done = 0;
	int ret = 0;

	while (!ret && index < request->piece_count) {
		const struct fi_rma_iov *whole = &request->pieces[index];
		struct fi_rma_iov piece = {whole->addr + done,
					   weft_min(whole->len - done, most),
					   whole->key};
		struct weft_op *op = new_op(
			peer, request, weft_rma_kind(request->flags), &piece);

		if (!op)
			return -FI_ENOMEM;
		weft_op_move(op, ops);
		if (buffer->length)
			weft_buffer_slice(buffer, offset, piece.len,
					  &op->buffer);
		done += piece.len;
		if (done < whole->len || key_comes_again(request, index))
			op->rma.wire_flags |= WEFT_WIRE_REPEAT;
		ret = take_inputs(op, request, offset);
		offset += piece.len;
		if (done == whole->len) {
			index++;
			done = 0;
		}
	}
	return ret;
}

/* An atomic may go without a frame, so its CQ data follows in one. */
static int make_cq_data_write(struct weft_peer *peer,
			      const struct weft_rma_request *request,
			      struct weft_ops *ops)
{
	struct weft_op *op =
		new_op(peer, request, WEFT_OP_WRITE, request->pieces);

	if (!op)
		return -FI_ENOMEM;
	op->rma.wire_flags |= WEFT_WIRE_OF_ATOMIC | WEFT_WIRE_REPEAT |
			      (op->flags & FI_READ ? WEFT_WIRE_FETCH : 0);
	weft_op_move(op, ops);
	return 0;
}

/* Only the last piece tells the target, once the others have succeeded. */
static int post_pieces(struct weft_peer *peer,
		       const struct weft_rma_request *request,
		       struct weft_buffer *buffer)
{
	struct weft_op *op,
		*group = new_op(peer, request, WEFT_OP_GROUP, request->pieces);
	struct weft_ops ops = TAILQ_HEAD_INITIALIZER(ops);
	int ret = group ? make_pieces(peer, request, buffer, &ops) : -FI_ENOMEM;

	if (!ret && request->flags & FI_ATOMIC &&
	    request->flags & FI_REMOTE_CQ_DATA)
		ret = make_cq_data_write(peer, request, &ops);
	if (ret) {
		while ((op = TAILQ_FIRST(&ops)))
			weft_op_free(peer->ep, op);
		if (group)
			weft_op_free(peer->ep, group);
		return ret;
	}
	TAILQ_FOREACH(op, &ops, link) {
		op->parent = group;
		if (group->parts++)
			op->flags &= ~FI_FENCE;
		if (TAILQ_NEXT(op, link))
			op->rma.wire_flags =
				(op->rma.wire_flags & ~WEFT_WIRE_DATA) |
				WEFT_WIRE_PART;
	}
	while ((op = TAILQ_FIRST(&ops))) {
		weft_op_move(op, NULL);
		weft_queue_post(op);
	}
	return 0;
}

/* Whether it needs no group.  Only a group can report to an owner. */
static bool is_whole(const struct weft_rma_request *request)
{
	if (request->piece_count != 1 || request->flags & WEFT_OWNED)
		return false;
	return !(request->flags & FI_ATOMIC) ||
	       (!(request->flags & FI_REMOTE_CQ_DATA) &&
		request->length <= WEFT_ATOMIC_BYTES);
}

int weft_rma_post(struct weft_ep *ep, const struct weft_rma_request *request,
		  struct weft_buffer *buffer)
{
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
		ret = likely(is_whole(request))
			      ? post_whole(peer, request, buffer)
			      : post_pieces(peer, request, buffer);
	weft_buffer_finish(buffer);
	if (request->operand)
		weft_buffer_finish(request->operand);
	if (request->compare)
		weft_buffer_finish(request->compare);
	return ret;
}
