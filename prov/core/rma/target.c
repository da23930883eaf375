#include "rma/target.h"

#include "base/log.h"
#include "ep/completion.h"
#include "ep/reply.h"
#include "memory/arithmetic.h"
#include "rma/mr_ref.h"
#include "rndv/rndv.h"

/* A request that has passed its checks. */
struct access {
	struct weft_mr *mr;
	size_t offset;
};

WEFT_INLINE int check(struct weft_ep *ep, uint64_t key, uint64_t address,
		      uint64_t length, uint64_t rights, struct access *access)
{
	int ret = weft_mr_ref_find(ep, key);

	if (unlikely(ret))
		return ret;
	weft_barrier_between_accesses();
	access->mr = ep->rma.last_mr_ref->mr;
	access->offset = address - access->mr->bounds.start;
	return likely(weft_bounds_allow(&ep->rma.last_mr_ref->bounds, address,
					length, rights))
		       ? 0
		       : -FI_EACCES;
}

/* A read or write of no bytes touches no region, so it needs no key.  Returns
 * the verdict that replaces `refusal`. */
WEFT_INLINE int excuse_empty(const struct weft_ep *ep, int refusal,
			     uint64_t length, uint64_t right,
			     struct access *access)
{
	static struct weft_mr no_region;

	if (length || !(ep->remote_access & right))
		return refusal;
	*access = (struct access){&no_region, 0};
	return 0;
}

/* A region may start at address 0. */
WEFT_INLINE char *place_of(const struct access *access)
{
	return (char *)((uintptr_t)weft_buffer_base(&access->mr->memory) +
			access->offset);
}

/* For a region that is not plain. */
static int copy_slice(const struct access *access, void *bytes, size_t length,
		      bool write)
{
	struct weft_buffer slice;
	int ret, finished;

	weft_buffer_slice(&access->mr->memory, access->offset, length, &slice);
	ret = write ? weft_buffer_write(&slice, 0, bytes, length)
		    : weft_buffer_read(&slice, 0, bytes, length);
	finished = weft_buffer_finish(&slice);
	return ret ? ret : finished;
}

/* Tells the target's application.  `kind` is FI_RMA or FI_ATOMIC with the
 * direction that the endpoint counts. */
WEFT_INLINE void announce(struct weft_peer *peer, struct weft_mr *mr,
			  unsigned int flags, uint64_t kind, bool modified,
			  const struct weft_wire_cq_data *cq_data)
{
	struct weft_ep *ep = peer->ep;

	if (cq_data && unlikely(flags & WEFT_WIRE_DATA))
		weft_complete_rx(
			ep, &(struct weft_completion){
				    .cq = {.flags = kind | FI_REMOTE_CQ_DATA,
					   .len = cq_data->length,
					   .data = cq_data->data},
				    .source = peer});
	if (!(flags & WEFT_WIRE_REPEAT))
		weft_counter_tick(
			modified ? mr->write_counter : mr->read_counter, 0);
	if (!(flags & WEFT_WIRE_PART))
		weft_counter_tick(
			ep->rx.base.counters[kind & FI_REMOTE_WRITE
						     ? WEFT_CNTR_WRITE
						     : WEFT_CNTR_READ],
			0);
}

/* Takes the CQ data, if any, off the front of the payload. */
WEFT_INLINE bool take_cq_data(struct weft_peer *peer, struct weft_frame *frame,
			      struct weft_wire_cq_data *cq_data)
{
	if (likely(!(weft_frame_flags(frame->header) & WEFT_WIRE_DATA)))
		return true;
	if (frame->length < sizeof(*cq_data)) {
		weft_peer_reject(peer, "a request without its CQ data");
		return false;
	}
	memcpy(cq_data, frame->payload, sizeof(*cq_data));
	frame->payload = (const char *)frame->payload + sizeof(*cq_data);
	frame->length -= sizeof(*cq_data);
	return weft_quota_take(peer, WEFT_QUOTA_CQ_DATA);
}

void weft_target_on_write(struct weft_peer *peer,
			  const struct weft_frame *whole)
{
	const struct weft_header *header = whole->header;
	unsigned int flags = weft_frame_flags(header);
	struct weft_wire_cq_data cq_data = {0};
	struct weft_frame frame = *whole;
	struct access access;
	int ret;

	if (!take_cq_data(peer, &frame, &cq_data))
		return;
	ret = check(peer->ep, header->word[1], header->word[2], frame.length,
		    flags & WEFT_WIRE_OF_ATOMIC && !frame.length
			    ? 0
			    : FI_REMOTE_WRITE,
		    &access);
	if (unlikely(ret) && !(flags & WEFT_WIRE_OF_ATOMIC))
		ret = excuse_empty(peer->ep, ret, frame.length, FI_REMOTE_WRITE,
				   &access);
	if (!ret && likely(weft_buffer_is_plain(&access.mr->memory)))
		weft_copy(place_of(&access), frame.payload, frame.length);
	else if (!ret)
		ret = copy_slice(&access, (void *)frame.payload, frame.length,
				 true);
	if (!ret)
		announce(peer, access.mr, flags,
			 (flags & WEFT_WIRE_OF_ATOMIC ? FI_ATOMIC : FI_RMA) |
				 (flags & WEFT_WIRE_FETCH ? FI_REMOTE_READ
							  : FI_REMOTE_WRITE),
			 true, &cq_data);
	weft_reply(peer, ret, NULL, 0);
}

void weft_target_on_written(struct weft_peer *peer, uint64_t data,
			    size_t length)
{
	if (!peer->conn.receiving || !weft_quota_take(peer, WEFT_QUOTA_CQ_DATA))
		return;
	weft_complete_rx(peer->ep,
			 &(struct weft_completion){
				 .cq = {.flags = FI_RMA | FI_REMOTE_WRITE |
						 FI_REMOTE_CQ_DATA,
					.len = length,
					.data = data},
				 .source = peer});
}

void weft_target_on_read(struct weft_peer *peer, const struct weft_frame *frame)
{
	const struct weft_header *header = frame->header;
	size_t length = weft_frame_id(header);
	char *bytes = peer->ep->bounce;
	struct access access;
	int ret;

	if (length > weft_min(peer->conn.max_frame, WEFT_EAGER_MAX)) {
		weft_peer_reject(peer, "a read too long for a reply");
		return;
	}
	ret = check(peer->ep, header->word[1], header->word[2], length,
		    FI_REMOTE_READ, &access);
	if (unlikely(ret))
		ret = excuse_empty(peer->ep, ret, length, FI_REMOTE_READ,
				   &access);
	if (!ret && likely(weft_buffer_is_plain(&access.mr->memory)))
		bytes = place_of(&access);
	else if (!ret)
		ret = copy_slice(&access, bytes, length, false);
	weft_reply(peer, ret, bytes, length);
	if (!ret)
		announce(peer, access.mr, weft_frame_flags(header),
			 FI_RMA | FI_REMOTE_READ, false, NULL);
}

/* The CPU cannot touch the memory, so a lock makes the change atomic. */
static int apply_to_device(struct weft_domain *domain,
			   const struct access *access,
			   const struct weft_update *update, size_t length)
{
	_Alignas(WEFT_ELEMENT_MAX) char values[WEFT_ATOMIC_BYTES];
	int ret;

	pthread_mutex_lock(&domain->device_atomics);
	ret = copy_slice(access, values, length, false);
	if (!ret)
		weft_apply(values, update);
	if (!ret && update->op != FI_ATOMIC_READ)
		ret = copy_slice(access, values, length, true);
	pthread_mutex_unlock(&domain->device_atomics);
	return ret;
}

/* A region from address 0 spans every kind of memory. */
static bool is_on_host(const struct access *access, size_t length)
{
	struct weft_buffer slice;

	weft_buffer_slice(&access->mr->memory, access->offset, length, &slice);
	weft_buffer_finish(&slice);
	return weft_buffer_is_plain(&slice);
}

static bool is_misaligned(const void *target, enum fi_datatype type)
{
	return (uintptr_t)target & (weft_type_alignment(type) - 1);
}

/* No element may lie across two pieces. */
static int apply_to_pieces(struct weft_domain *domain,
			   const struct access *access,
			   const struct weft_update *update, size_t length)
{
	size_t size = weft_pairing_size(update->type, update->op), done = 0;
	struct weft_update part = *update;
	struct weft_buffer slice;

	weft_buffer_slice(&access->mr->memory, access->offset, length, &slice);
	for (size_t i = 0; i < slice.count; i++)
		if (slice.iov[i].iov_len % size ||
		    is_misaligned(slice.iov[i].iov_base, update->type))
			return -FI_EINVAL;
	if (!slice.count || (slice.count > 1 && slice.mixed)) {
		weft_buffer_finish(&slice);
		return apply_to_device(domain, access, update, length);
	}
	for (size_t i = 0; i < slice.count; done += slice.iov[i++].iov_len) {
		part.count = slice.iov[i].iov_len / size;
		if (update->operand)
			part.operand = (const char *)update->operand + done;
		if (update->compare)
			part.compare = (const char *)update->compare + done;
		if (update->result)
			part.result = (char *)update->result + done;
		weft_apply(slice.iov[i].iov_base, &part);
	}
	return 0;
}

static int apply(struct weft_domain *domain, const struct access *access,
		 const struct weft_update *update, size_t length)
{
	char *target = place_of(access);

	if (unlikely(weft_mr_is_scattered(access->mr)))
		return apply_to_pieces(domain, access, update, length);
	if (unlikely(is_misaligned(target, update->type)))
		return -FI_EINVAL;
	if (unlikely(!weft_buffer_is_plain(&access->mr->memory)) &&
	    !is_on_host(access, length))
		return apply_to_device(domain, access, update, length);
	if (length != 8 ||
	    (update->type != FI_UINT64 && update->type != FI_INT64) ||
	    !weft_apply_word(target, update->op, update->operand,
			     update->compare, update->result))
		weft_apply(target, update);
	return 0;
}

void weft_target_on_atomic(struct weft_peer *peer,
			   const struct weft_frame *whole)
{
	const struct weft_header *header = whole->header;
	unsigned int flags = weft_frame_flags(header);
	unsigned int type = weft_wire_datatype(weft_frame_aux(header) & 0xff);
	unsigned int operation = weft_frame_aux(header) >> 8;
	size_t size = weft_pairing_size(type, operation);
	size_t length = size * weft_frame_id(header);
	bool fetch = flags & WEFT_WIRE_FETCH;
	size_t operands = operation == FI_ATOMIC_READ	? 0
			  : weft_op_compares(operation) ? 2
							: 1;
	struct weft_wire_cq_data cq_data = {0};
	struct weft_frame frame = *whole;
	struct access access;
	int ret;

	if (!take_cq_data(peer, &frame, &cq_data))
		return;
	if (!size || length > WEFT_ATOMIC_BYTES ||
	    frame.length != operands * length || (!operands && !fetch)) {
		weft_peer_reject(peer, "a malformed atomic, or one on another "
				       "processor's long double");
		return;
	}
	ret = check(peer->ep, header->word[1], header->word[2], length,
		    weft_atomic_rights(operation, fetch), &access);
	if (!ret)
		ret = apply(
			peer->ep->domain, &access,
			&(struct weft_update){
				.type = type,
				.op = operation,
				.count = weft_frame_id(header),
				.operand = operands ? frame.payload : NULL,
				.compare =
					operands == 2
						? (const char *)frame.payload +
							  length
						: NULL,
				.result = fetch ? peer->ep->bounce : NULL},
			length);
	if (!ret)
		announce(peer, access.mr, flags,
			 FI_ATOMIC | (fetch ? FI_REMOTE_READ : FI_REMOTE_WRITE),
			 operands, &cq_data);
	weft_reply(peer, ret, peer->ep->bounce, fetch ? length : 0);
}

void weft_target_forget_layout(struct weft_peer *peer)
{
	free(peer->rma.layout);
	peer->rma.layout = NULL;
	peer->rma.layout_received = 0;
}

void weft_target_on_layout(struct weft_peer *peer,
			   const struct weft_frame *frame)
{
	uint64_t size = frame->header->word[1];

	if (!size) {
		weft_target_forget_layout(peer);
		return;
	}
	if (size > WEFT_ENCODING_MAX ||
	    (peer->rma.layout && size != peer->rma.layout_size) ||
	    frame->length > size - peer->rma.layout_received) {
		weft_peer_reject(peer, "a malformed layout");
		return;
	}
	if (!peer->rma.layout)
		peer->rma.layout = malloc(size);
	if (!peer->rma.layout) {
		weft_peer_out_of_memory(peer);
		return;
	}
	peer->rma.layout_size = size;
	peer->rma.layout_count = frame->header->word[2];
	weft_copy(peer->rma.layout + peer->rma.layout_received, frame->payload,
		  frame->length);
	peer->rma.layout_received += frame->length;
}

/* A layout must lie within one piece of its region, and in a region of several
 * that must be host memory. */
static int find_span(const struct access *access, size_t span, uintptr_t *first)
{
	struct weft_buffer slice;

	*first = (uintptr_t)place_of(access);
	if (!weft_mr_is_scattered(access->mr))
		return 0;
	weft_buffer_slice(&access->mr->memory, access->offset, span, &slice);
	*first = (uintptr_t)weft_buffer_base(&slice);
	weft_buffer_finish(&slice);
	return weft_buffer_is_plain(&slice) ? 0 : -FI_EACCES;
}

/* Points the operation's buffer at the layout that came before the request. */
static int open_layout(struct weft_op *op, uint64_t length, uint64_t rights)
{
	struct weft_peer *peer = op->peer;
	struct weft_layout *layout = NULL;
	char why[WEFT_REASON_SIZE];
	struct access access;
	uint64_t span;
	uintptr_t first;
	size_t bytes;
	int64_t low;
	int ret = weft_layout_decode(peer->rma.layout,
				     peer->rma.layout_received, &layout, why);

	if (ret)
		weft_warn("refused a peer's layout: %s", why);
	if (!ret)
		ret = weft_layout_span(layout, peer->rma.layout_count, &low,
				       &span, &bytes);
	if (!ret && bytes != length)
		ret = -FI_EINVAL;
	if (!ret)
		ret = check(peer->ep, op->rma.key,
			    op->rma.address + (uint64_t)low, span, rights,
			    &access);
	if (!ret)
		ret = find_span(&access, span, &first);
	if (!ret)
		ret = weft_buffer_set_layout(&op->buffer,
					     (char *)(first - (uint64_t)low),
					     layout, peer->rma.layout_count);
	op->buffer.desc = WEFT_DESC_UNKNOWN;
	if (!ret)
		ret = weft_ep_classify(peer->ep, &op->buffer);
	weft_layout_drop(layout);
	return ret;
}

static int open_range(struct weft_op *op, uint64_t length, uint64_t rights)
{
	struct access access;
	int ret = check(op->peer->ep, op->rma.key, op->rma.address, length,
			rights, &access);

	if (!ret)
		weft_buffer_slice(&access.mr->memory, access.offset, length,
				  &op->buffer);
	return ret;
}

static void serve(struct weft_op *op, const struct weft_frame *frame)
{
	struct weft_peer *peer = op->peer;

	op->rma.mr_ref = peer->ep->rma.last_mr_ref;
	op->rma.mr_ref->users++;
	if (++peer->rma.target_count > WEFT_TARGET_OPS_MAX)
		weft_peer_reject(peer, "more requests than any window allows");
	if (op->flags & FI_REMOTE_WRITE) {
		weft_rndv_accept(op, frame);
		return;
	}
	op->rma.wire_flags &= ~WEFT_WIRE_DATA;
	weft_op_move(op, &peer->inflight);
	weft_rndv_send_rts(op,
			   weft_frame(WEFT_FRAME_READ_RTS, 0, weft_op_id(op),
				      weft_frame_id(frame->header), 0),
			   NULL);
}

static void complete(struct weft_op *op, int status)
{
	op->peer->rma.target_count--;
	if (!status)
		announce(op->peer, op->rma.mr_ref->mr, op->rma.wire_flags,
			 FI_RMA | op->flags, op->flags & FI_REMOTE_WRITE,
			 &op->rma.cq_data);
}

static void release(struct weft_op *op)
{
	if (op->rma.mr_ref)
		op->rma.mr_ref->users--;
}

static const struct weft_op_type target_type = {
	.kind = WEFT_OP_TARGET,
	.complete = complete,
	.release = release,
};

void weft_target_on_rndv(struct weft_peer *peer, const struct weft_frame *whole)
{
	const struct weft_header *header = whole->header;
	struct weft_wire_cq_data cq_data = {0};
	struct weft_frame frame = *whole;
	struct weft_wire_range range;
	struct weft_op *op;
	int ret = -FI_ENOMEM;

	if (!take_cq_data(peer, &frame, &cq_data) ||
	    !weft_rndv_check(peer, &frame))
		return;
	weft_rndv_range(&frame, &range);
	op = weft_op_new(peer, &target_type);
	if (op) {
		op->flags = weft_frame_type(header) == WEFT_FRAME_WRITE_RTS
				    ? FI_REMOTE_WRITE
				    : FI_REMOTE_READ;
		op->rma.wire_flags = (uint8_t)weft_frame_flags(header);
		op->rma.key = header->word[1];
		op->rma.address = header->word[2];
		op->rma.cq_data = cq_data;
		op->rma.mr_ref = NULL;
		ret = (peer->rma.layout ? open_layout : open_range)(
			op, range.length, op->flags);
	}
	weft_target_forget_layout(peer);
	if (!ret) {
		serve(op, &frame);
		return;
	}
	if (op)
		weft_op_free(peer->ep, op);
	weft_rndv_decline(peer, weft_frame_id(header), ret);
}
