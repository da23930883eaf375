#include "post.h"

struct fi_weft_layout_ops *layout_ops(struct node *node)
{
	struct fi_weft_layout_ops *ops;

	OK(fi_open_ops(&node->ep->fid, FI_WEFT_LAYOUT_OPS, 0, (void **)&ops,
		       NULL));
	return ops;
}

struct fi_weft_layout *layout_commit(struct node *node,
				     const struct fi_weft_pattern *pattern)
{
	char why[FI_WEFT_REASON_SIZE];
	struct fi_weft_layout *layout;

	if (layout_ops(node)->commit(pattern, &layout, why))
		test_fail("%s", why);
	return layout;
}

static ssize_t call(struct op *op, struct fi_weft_data local,
		    struct fi_weft_data remote)
{
	const struct fi_weft_layout_ops *ops = layout_ops(op->node);
	fi_addr_t peer = op->node->peer[op->peer];
	struct fi_weft_msg msg = {local,      peer, op->tag,
				  op->ignore, op,   op->data};
	uint64_t flags = op->flags;

	if (op->kind == OP_TSEND || op->kind == OP_TRECV)
		flags |= FI_TAGGED;
	if (op->kind == OP_SEND || op->kind == OP_TSEND)
		return ops->send(op->node->ep, &msg, flags);
	if (op->kind == OP_RECV || op->kind == OP_TRECV)
		return ops->recv(op->node->ep, &msg, flags);

	const struct remote *at = &op->region->at[op->peer];
	struct fi_weft_msg_rma rma = {.local = local,
				      .addr = peer,
				      .remote_base = at->addr + op->offset,
				      .key = at->key,
				      .remote_layout = remote.layout,
				      .remote_count = remote.count,
				      .context = op,
				      .data = op->data};

	return (op->kind == OP_WRITE ? ops->put : ops->get)(op->node->ep, &rma,
							    flags);
}

ssize_t layout_try(struct node *node, struct op *op, struct fi_weft_data local,
		   struct fi_weft_data remote)
{
	unsigned int turns = 0;
	ssize_t status;

	op->node = node;
	op->done = false;
	while ((status = call(op, local, remote)) == -FI_EAGAIN) {
		op_collect(node);
		test_pause(&turns, "a layout call to be accepted");
	}
	return status;
}

struct op *layout_post(struct node *node, const struct op *op,
		       struct fi_weft_data local, struct fi_weft_data remote)
{
	struct op *posted = test_alloc(sizeof(*posted));

	*posted = *op;
	test_status("a layout call", layout_try(node, posted, local, remote),
		    0);
	return posted;
}
