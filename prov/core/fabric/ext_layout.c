/* FI_WEFT_LAYOUT_OPS. */
#include "base/log.h"
#include "fabric/data.h"
#include "fabric/extension.h"

/* The application's handle is the core's layout under another name. */
static struct weft_layout *layout_of(const struct fi_weft_layout *handle)
{
	return (struct weft_layout *)handle;
}

static int layout_commit(const struct fi_weft_pattern *pattern,
			 struct fi_weft_layout **handle, char *why)
{
	char unasked[WEFT_REASON_SIZE];
	struct weft_layout *layout = NULL;
	int ret;

	why = why ? why : unasked;
	if (pattern && handle)
		ret = weft_layout_commit(pattern, &layout, why);
	else
		ret = weft_explain(why, -FI_EINVAL,
				   "`pattern` or `layout` is NULL");
	if (ret)
		weft_warn("cannot commit a layout: %s", why);
	if (layout)
		*handle = (struct fi_weft_layout *)layout;
	return ret;
}

static void layout_release(struct fi_weft_layout *handle)
{
	weft_layout_drop(layout_of(handle));
}

static int layout_query(const struct fi_weft_layout *handle,
			struct fi_weft_layout_attr *attr)
{
	const struct weft_layout *layout = layout_of(handle);

	if (!layout || !attr || attr->size < sizeof(*attr)) {
		weft_warn(
			"query needs a layout, and attributes with `size` set");
		return -FI_EINVAL;
	}
	attr->bytes = layout->shape.bytes;
	attr->extent = layout->extent;
	attr->low = layout->shape.low;
	attr->span = (size_t)(layout->shape.high - layout->shape.low);
	attr->depth = layout->shape.depth;
	return 0;
}

static int prepare(struct weft_ep *ep, enum weft_direction side,
		   uint64_t *flags, const struct fi_weft_data *data,
		   struct weft_buffer *buffer)
{
	int ret = weft_ep_flags(ep, side, flags);

	if (ret)
		return ret;
	ret = data->layout
		      ? weft_buffer_set_layout(buffer, data->base,
					       layout_of(data->layout),
					       data->count)
		      : weft_buffer_set_iov(
				buffer,
				&(struct iovec){data->base, data->count}, 1);
	/* These calls take no descriptor. */
	buffer->desc = WEFT_DESC_UNKNOWN;
	if (ret && data->layout)
		weft_warn("%zu copies of the layout at %p overflow the address "
			  "space",
			  data->count, data->base);
	return ret;
}

static ssize_t layout_send(struct fid_ep *fid, const struct fi_weft_msg *msg,
			   uint64_t flags)
{
	uint64_t kind = flags & FI_TAGGED ? FI_TAGGED : FI_MSG;
	struct weft_ep *ep = weft_handle_of(fid)->ep;
	struct weft_buffer buffer;
	int ret = prepare(ep, WEFT_TX, &flags, &msg->local, &buffer);

	if (ret)
		return ret;
	return weft_ep_send_buffer(
		ep,
		&(struct weft_send){
			.to = weft_ep_slot(ep, msg->addr),
			.flags = flags | kind,
			.tag = kind == FI_TAGGED ? msg->tag : 0,
			.data = flags & FI_REMOTE_CQ_DATA ? msg->data : 0,
			.context = msg->context},
		&buffer);
}

static ssize_t layout_recv(struct fid_ep *fid, const struct fi_weft_msg *msg,
			   uint64_t flags)
{
	uint64_t kind = flags & FI_TAGGED ? FI_TAGGED : FI_MSG;
	struct weft_ep *ep = weft_handle_of(fid)->ep;
	struct weft_recv receive = {.from = weft_ep_slot(ep, msg->addr),
				    .flags = flags,
				    .context = msg->context};
	struct weft_buffer buffer;
	int ret;

	if (flags & FI_MULTI_RECV) {
		weft_warn("FI_MULTI_RECV takes no layout: use fi_recvmsg");
		return -FI_EINVAL;
	}
	if (kind == FI_TAGGED) {
		receive.tag = msg->tag;
		receive.ignore = msg->ignore;
	}
	/* These leave the buffer alone. */
	if (flags & (FI_PEEK | FI_DISCARD))
		return weft_ep_recvmsg(ep, kind, &receive, NULL, NULL, 0);
	ret = prepare(ep, WEFT_RX, &receive.flags, &msg->local, &buffer);
	receive.flags |= kind;
	return ret ? ret : weft_ep_recv_buffer(ep, &receive, &buffer);
}

/* A contiguous target needs no description, and may be reached natively. */
static int set_target(struct weft_rma_request *request,
		      struct fi_rma_iov *piece, struct weft_layout *layout,
		      size_t count)
{
	struct weft_shape shape;
	size_t size;

	if (weft_layout_shape(layout, count, &shape)) {
		weft_warn("%zu copies of the remote layout overflow", count);
		return -FI_EOVERFLOW;
	}
	if (shape.bytes != request->length) {
		weft_warn("the remote layout holds %zu bytes, but the local "
			  "side %zu",
			  (size_t)shape.bytes, request->length);
		return -FI_EINVAL;
	}
	if (!shape.depth) {
		piece->addr += (uint64_t)shape.origin;
		return 0;
	}
	if (!weft_layout_encoding(layout, &size)) {
		weft_warn(
			"the remote layout has too many irregular blocks: its "
			"description is limited to %d bytes and %d blocks",
			WEFT_ENCODING_MAX, WEFT_ENCODING_RUNS_MAX);
		return -FI_E2BIG;
	}
	request->layout = layout;
	request->layout_count = count;
	return 0;
}

static ssize_t post_rma(struct weft_ep *ep, const struct fi_weft_msg_rma *msg,
			uint64_t flags, uint64_t direction)
{
	struct fi_rma_iov piece = {.addr = msg->remote_base, .key = msg->key};
	struct weft_rma_request request = {.to = weft_ep_slot(ep, msg->addr),
					   .context = msg->context,
					   .data = msg->data,
					   .pieces = &piece,
					   .piece_count = 1};
	struct weft_buffer buffer;
	int ret = prepare(ep, WEFT_TX, &flags, &msg->local, &buffer);

	if (ret)
		return ret;
	request.flags = flags | FI_RMA | direction;
	request.length = piece.len = buffer.length;
	if (msg->remote_layout)
		ret = set_target(&request, &piece,
				 layout_of(msg->remote_layout),
				 msg->remote_count);
	if (!ret)
		return weft_ep_rma_buffer(ep, &request, &buffer);
	weft_buffer_finish(&buffer);
	return ret;
}

static ssize_t layout_put(struct fid_ep *fid, const struct fi_weft_msg_rma *msg,
			  uint64_t flags)
{
	return post_rma(weft_handle_of(fid)->ep, msg, flags, FI_WRITE);
}

static ssize_t layout_get(struct fid_ep *fid, const struct fi_weft_msg_rma *msg,
			  uint64_t flags)
{
	return post_rma(weft_handle_of(fid)->ep, msg,
			flags & ~(FI_INJECT | FI_REMOTE_CQ_DATA), FI_READ);
}

const struct fi_weft_layout_ops weft_ext_layout_ops = {
	.size = sizeof(struct fi_weft_layout_ops),
	.commit = layout_commit,
	.release = layout_release,
	.query = layout_query,
	.send = layout_send,
	.recv = layout_recv,
	.put = layout_put,
	.get = layout_get,
};
