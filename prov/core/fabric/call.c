#include "fabric/call.h"

#include "base/log.h"
#include "fabric/data.h"

uint64_t weft_call_kind(const struct weft_call *call)
{
	static const uint64_t kinds[] = {
		[FI_OP_RECV] = FI_MSG | FI_RECV,
		[FI_OP_SEND] = FI_MSG | FI_SEND,
		[FI_OP_TRECV] = FI_TAGGED | FI_RECV,
		[FI_OP_TSEND] = FI_TAGGED | FI_SEND,
		[FI_OP_READ] = FI_RMA | FI_READ,
		[FI_OP_WRITE] = FI_RMA | FI_WRITE,
		[FI_OP_ATOMIC] = FI_ATOMIC | FI_WRITE,
		[FI_OP_FETCH_ATOMIC] = FI_ATOMIC | FI_READ,
		[FI_OP_COMPARE_ATOMIC] = FI_ATOMIC | FI_READ};

	return kinds[call->type];
}

int weft_call_prepare(struct weft_ep *ep, struct weft_call *call)
{
	const struct weft_vector *vectors[] = {&call->local, &call->remote,
					       &call->compare, &call->result};
	uint64_t refused = FI_INJECT | FI_PEEK | FI_CLAIM | FI_DISCARD;
	int ret;

	if (call->type >= FI_OP_ATOMIC)
		refused |= FI_TAGGED;
	ret = weft_check_flags(call->flags, ~refused, "a triggered operation");
	if (!ret)
		ret = weft_ep_flags(ep, weft_call_direction(call),
				    &call->flags);
	for (size_t i = 0; !ret && i < weft_count(vectors); i++) {
		if (vectors[i]->count <= WEFT_IOV_LIMIT &&
		    (vectors[i]->pieces || !vectors[i]->count))
			continue;
		weft_warn("a vector has up to %d pieces, not %zu",
			  WEFT_IOV_LIMIT, vectors[i]->count);
		ret = -FI_EINVAL;
	}
	if (call->type == FI_OP_READ)
		call->flags &= ~FI_REMOTE_CQ_DATA;
	if (!(call->flags & FI_REMOTE_CQ_DATA))
		call->data = 0;
	return ret;
}

ssize_t weft_call_post(struct weft_ep *ep, const struct weft_call *call)
{
	uint64_t flags = call->flags | weft_call_kind(call);
	const struct weft_vector *local = &call->local;
	struct fi_msg_rma msg = weft_call_rma(call);

	if (flags & FI_ATOMIC)
		return weft_ep_atomic_call(ep, call);
	if (flags & FI_RMA)
		return weft_ep_rma_msg(ep, &msg, flags);
	if (flags & FI_SEND)
		return weft_ep_send_iov(
			ep,
			&(struct weft_send){call->address, flags, call->tag,
					    call->data, call->context},
			local->pieces, local->descs, local->count);
	return weft_ep_recv_iov(ep,
				&(struct weft_recv){call->address, flags,
						    call->tag, call->ignore,
						    call->context},
				local->pieces, local->descs, local->count);
}
