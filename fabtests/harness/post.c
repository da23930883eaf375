/* Turns a struct op into the libfabric call that it describes. */
#include <string.h>

#include "internal.h"

/* The arguments that most forms share, worked out. */
struct call {
	struct op *op;
	struct fid_ep *ep;
	enum op_form form;
	fi_addr_t peer;
	struct iovec iov[OP_IOV_MAX];
	size_t count;
	struct fi_rma_iov rma[OP_IOV_MAX];
	size_t rma_count;
	size_t length;
	void *desc[OP_IOV_MAX];
};

size_t datatype_size(enum fi_datatype datatype)
{
	static const size_t sizes[] = {
		[FI_INT8] = 1,
		[FI_UINT8] = 1,
		[FI_INT16] = 2,
		[FI_UINT16] = 2,
		[FI_INT32] = 4,
		[FI_UINT32] = 4,
		[FI_INT64] = 8,
		[FI_UINT64] = 8,
		[FI_INT128] = 16,
		[FI_UINT128] = 16,
		[FI_FLOAT] = sizeof(float),
		[FI_DOUBLE] = sizeof(double),
		[FI_LONG_DOUBLE] = sizeof(long double),
		[FI_FLOAT_COMPLEX] = 2 * sizeof(float),
		[FI_DOUBLE_COMPLEX] = 2 * sizeof(double),
		[FI_LONG_DOUBLE_COMPLEX] = 2 * sizeof(long double),
	};

	CHECK((size_t)datatype < COUNT_OF(sizes));
	return sizes[datatype];
}

static ssize_t call_untagged(struct call *c)
{
	struct op *op = c->op;
	struct fi_msg msg = {c->iov, c->desc, c->count, c->peer, op, op->data};
	bool send = op->kind == OP_SEND;

	switch (c->form) {
	case FORM_PLAIN:
		return send ? fi_send(c->ep, op->buf, op->len, *c->desc,
				      c->peer, op)
			    : fi_recv(c->ep, op->buf, op->len, *c->desc,
				      c->peer, op);
	case FORM_VECTOR:
		return (send ? fi_sendv : fi_recvv)(c->ep, c->iov, c->desc,
						    c->count, c->peer, op);
	case FORM_MSG:
		return (send ? fi_sendmsg : fi_recvmsg)(c->ep, &msg, op->flags);
	case FORM_INJECT:
		return fi_inject(c->ep, op->buf, op->len, c->peer);
	case FORM_DATA:
		return fi_senddata(c->ep, op->buf, op->len, *c->desc, op->data,
				   c->peer, op);
	default:
		return fi_injectdata(c->ep, op->buf, op->len, op->data,
				     c->peer);
	}
}

static ssize_t call_tagged(struct call *c)
{
	struct op *op = c->op;
	struct fi_msg_tagged msg = {c->iov,  c->desc,	 c->count, c->peer,
				    op->tag, op->ignore, op,	   op->data};
	bool send = op->kind == OP_TSEND;

	switch (c->form) {
	case FORM_PLAIN:
		return send ? fi_tsend(c->ep, op->buf, op->len, *c->desc,
				       c->peer, op->tag, op)
			    : fi_trecv(c->ep, op->buf, op->len, *c->desc,
				       c->peer, op->tag, op->ignore, op);
	case FORM_VECTOR:
		return send ? fi_tsendv(c->ep, c->iov, c->desc, c->count,
					c->peer, op->tag, op)
			    : fi_trecvv(c->ep, c->iov, c->desc, c->count,
					c->peer, op->tag, op->ignore, op);
	case FORM_MSG:
		return (send ? fi_tsendmsg : fi_trecvmsg)(c->ep, &msg,
							  op->flags);
	case FORM_INJECT:
		return fi_tinject(c->ep, op->buf, op->len, c->peer, op->tag);
	case FORM_DATA:
		return fi_tsenddata(c->ep, op->buf, op->len, *c->desc, op->data,
				    c->peer, op->tag, op);
	default:
		return fi_tinjectdata(c->ep, op->buf, op->len, op->data,
				      c->peer, op->tag);
	}
}

static ssize_t call_rma(struct call *c)
{
	struct op *op = c->op;
	struct fi_msg_rma msg = {c->iov, c->desc,      c->count, c->peer,
				 c->rma, c->rma_count, op,	 op->data};
	uint64_t addr = c->rma->addr;
	uint64_t key = c->rma->key;
	bool put = op->kind == OP_WRITE;

	switch (c->form) {
	case FORM_PLAIN:
		return put ? fi_write(c->ep, op->buf, op->len, *c->desc,
				      c->peer, addr, key, op)
			   : fi_read(c->ep, op->buf, op->len, *c->desc, c->peer,
				     addr, key, op);
	case FORM_VECTOR:
		return (put ? fi_writev : fi_readv)(c->ep, c->iov, c->desc,
						    c->count, c->peer, addr,
						    key, op);
	case FORM_MSG:
		return (put ? fi_writemsg : fi_readmsg)(c->ep, &msg, op->flags);
	case FORM_INJECT:
		return fi_inject_write(c->ep, op->buf, op->len, c->peer, addr,
				       key);
	case FORM_DATA:
		return fi_writedata(c->ep, op->buf, op->len, *c->desc, op->data,
				    c->peer, addr, key, op);
	default:
		return fi_inject_writedata(c->ep, op->buf, op->len, op->data,
					   c->peer, addr, key);
	}
}

static ssize_t call_atomic_plain(struct call *c)
{
	struct op *op = c->op;
	size_t count = op->len / datatype_size(op->datatype);
	uint64_t addr = c->rma->addr;
	uint64_t key = c->rma->key;

	if (c->form == FORM_INJECT)
		return fi_inject_atomic(c->ep, op->buf, count, c->peer, addr,
					key, op->datatype, op->atomic);
	if (op->kind == OP_ATOMIC)
		return fi_atomic(c->ep, op->buf, count, *c->desc, c->peer, addr,
				 key, op->datatype, op->atomic, op);
	if (op->kind == OP_FETCH)
		return fi_fetch_atomic(c->ep, op->buf, count, *c->desc,
				       op->result, op->desc, c->peer, addr, key,
				       op->datatype, op->atomic, op);
	return fi_compare_atomic(c->ep, op->buf, count, *c->desc, op->compare,
				 op->desc, op->result, op->desc, c->peer, addr,
				 key, op->datatype, op->atomic, op);
}

static ssize_t call_atomic_vector(struct call *c, const struct fi_msg_atomic *m,
				  struct fi_ioc *compare, struct fi_ioc *result)
{
	struct op *op = c->op;
	uint64_t addr = c->rma->addr;
	uint64_t key = c->rma->key;

	if (op->kind == OP_ATOMIC)
		return fi_atomicv(c->ep, m->msg_iov, c->desc, c->count, c->peer,
				  addr, key, op->datatype, op->atomic, op);
	if (op->kind == OP_FETCH)
		return fi_fetch_atomicv(c->ep, m->msg_iov, c->desc, c->count,
					result, &op->desc, 1, c->peer, addr,
					key, op->datatype, op->atomic, op);
	return fi_compare_atomicv(c->ep, m->msg_iov, c->desc, c->count, compare,
				  &op->desc, 1, result, &op->desc, 1, c->peer,
				  addr, key, op->datatype, op->atomic, op);
}

static ssize_t call_atomic(struct call *c)
{
	struct op *op = c->op;
	size_t size = datatype_size(op->datatype);
	struct fi_ioc local[OP_IOV_MAX];
	struct fi_rma_ioc remote[OP_IOV_MAX];
	struct fi_ioc compare = {op->compare, c->length / size};
	struct fi_ioc result = {op->result, c->length / size};
	struct fi_msg_atomic msg = {
		local,	      c->desc,	    c->count,	c->peer, remote,
		c->rma_count, op->datatype, op->atomic, op,	 op->data};

	if (c->form == FORM_PLAIN || c->form == FORM_INJECT)
		return call_atomic_plain(c);
	for (size_t i = 0; i < c->count; i++)
		local[i] = (struct fi_ioc){c->iov[i].iov_base,
					   c->iov[i].iov_len / size};
	for (size_t i = 0; i < c->rma_count; i++)
		remote[i] = (struct fi_rma_ioc){
			c->rma[i].addr, c->rma[i].len / size, c->rma[i].key};
	if (c->form == FORM_VECTOR)
		return call_atomic_vector(c, &msg, &compare, &result);
	if (op->kind == OP_ATOMIC)
		return fi_atomicmsg(c->ep, &msg, op->flags);
	if (op->kind == OP_FETCH)
		return fi_fetch_atomicmsg(c->ep, &msg, &result, &op->desc, 1,
					  op->flags);
	return fi_compare_atomicmsg(c->ep, &msg, &compare, &op->desc, 1,
				    &result, &op->desc, 1, op->flags);
}

static void describe_memory(struct call *c)
{
	const struct op *op = c->op;

	CHECK(op->iov_count <= OP_IOV_MAX && op->rma_count <= OP_IOV_MAX);
	c->iov[0] = (struct iovec){op->buf, op->len};
	c->count = op->iov ? op->iov_count : 1;
	if (op->iov)
		memcpy(c->iov, op->iov, c->count * sizeof(*c->iov));
	for (size_t i = 0; i < c->count; i++) {
		c->length += c->iov[i].iov_len;
		c->desc[i] = op->desc;
	}

	c->rma_count = op->rma_iov ? op->rma_count : 1;
	if (op->rma_iov)
		memcpy(c->rma, op->rma_iov, c->rma_count * sizeof(*c->rma));
	else if (op->region)
		c->rma[0] = (struct fi_rma_iov){
			op->region->at[op->peer].addr + op->offset, c->length,
			op->region->at[op->peer].key};
}

ssize_t op_call(struct op *op)
{
	bool receive = op->kind == OP_RECV || op->kind == OP_TRECV;
	struct call call = {
		.op = op,
		.ep = receive ? node_receiver(op->node) : op->node->ep,
		.form = op->flags || op->rma_iov ? FORM_MSG : op->form,
		.peer = receive && !op->directed ? FI_ADDR_UNSPEC
						 : op->node->peer[op->peer]};

	if (op->iov && call.form == FORM_PLAIN)
		call.form = FORM_VECTOR;
	describe_memory(&call);
	if (op->kind <= OP_RECV)
		return call_untagged(&call);
	if (op->kind <= OP_TRECV)
		return call_tagged(&call);
	if (op->kind <= OP_READ)
		return call_rma(&call);
	return call_atomic(&call);
}
