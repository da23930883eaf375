/* One description for every data call of libfabric, and its completion. */
#ifndef HARNESS_OP_H
#define HARNESS_OP_H

#include <stdatomic.h>

#include <rdma/fi_atomic.h>
#include <rdma/fi_rma.h>
#include <rdma/fi_tagged.h>
#include <rdma/fi_trigger.h>

#include "node.h"

enum {
	OP_IOV_MAX = 16
};

enum op_kind {
	OP_SEND,
	OP_RECV,
	OP_TSEND,
	OP_TRECV,
	OP_WRITE,
	OP_READ,
	OP_ATOMIC,
	OP_FETCH,
	OP_COMPARE,
	OP_COLLECTIVE, /* posted by group.h */
};

/* fi_send, fi_sendv, fi_sendmsg, fi_inject, fi_senddata, fi_injectdata. */
enum op_form {
	FORM_PLAIN,
	FORM_VECTOR,
	FORM_MSG,
	FORM_INJECT,
	FORM_DATA,
	FORM_INJECT_DATA,
};

struct completion {
	struct fi_cq_err_entry entry;
	fi_addr_t source;
	char text[512]; /* fi_cq_strerror's, for an error */
};

/* An operation's address is its context. */
struct op {
	struct fi_triggered_context trigger; /* with FI_TRIGGER */
	enum op_kind kind;
	enum op_form form; /* FORM_MSG is implied by `flags` or `rma_iov` */
	uint64_t flags;
	int peer;      /* a rank */
	bool directed; /* a receive heeds `peer` */
	bool silent;   /* success must write no completion */

	/* Lengths are in bytes, for atomics too. */
	void *buf;
	size_t len;
	const struct iovec *iov; /* replaces buf and len */
	size_t iov_count;
	void *desc; /* of every buffer of the call */
	uint64_t tag;
	uint64_t ignore;
	uint64_t data;

	const struct region *region; /* shared; the peer's is the target */
	uint64_t offset;
	const struct fi_rma_iov *rma_iov; /* replaces region and offset */
	size_t rma_count;

	enum fi_datatype datatype;
	enum fi_op atomic;
	void *compare;
	void *result;

	/* The harness fills these in. */
	struct node *node;
	atomic_bool done;
	struct completion completion;
};

/* Makes the call once, on op->node. */
ssize_t op_call(struct op *op);
/* Makes the call, repeating it while it answers -FI_EAGAIN. */
ssize_t op_try(struct node *node, struct op *op);
/* The same for a copy of `op`, which must be accepted. */
struct op *op_post(struct node *node, const struct op *op);
void op_cancel(struct op *op);
/* Waits for the completion, and returns its positive error code or 0. */
int op_status(struct op *op);
/* Waits for success, and checks the completion's flags. */
struct op *op_wait(struct op *op);

#define OP(...) (&(struct op){.kind = __VA_ARGS__})
#define POST(node, ...) AT_LINE(op_post(node, OP(__VA_ARGS__)))
/* Fields of an operation that waits for a counter to reach a value. */
#define AFTER(counter, value)                                                  \
	.flags = FI_TRIGGER | FI_COMPLETION,                                   \
	.trigger = {FI_TRIGGER_THRESHOLD, {.threshold = {counter, value}}}
#define WAIT(op) AT_LINE(op_wait(op))
#define RUN(node, ...) op_wait(POST(node, __VA_ARGS__))

/* Hands each completion that is ready to its operation. */
void op_collect(struct node *node);
/* For completions that belong to no operation, or to one several times. */
bool completion_poll(struct fid_cq *cq, struct completion *completion);
struct completion completion_next(struct node *node, struct fid_cq *cq);

size_t datatype_size(enum fi_datatype datatype);

#endif
