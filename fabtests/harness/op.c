/* Posting operations and matching completions to them. */
#include <stdio.h>

#include "internal.h"

static const struct {
	const char *name;
	uint64_t flags;
} kinds[] = {
	[OP_SEND] = {"a send", FI_MSG | FI_SEND},
	[OP_RECV] = {"a receive", FI_MSG | FI_RECV},
	[OP_TSEND] = {"a tagged send", FI_TAGGED | FI_SEND},
	[OP_TRECV] = {"a tagged receive", FI_TAGGED | FI_RECV},
	[OP_WRITE] = {"a write", FI_RMA | FI_WRITE},
	[OP_READ] = {"a read", FI_RMA | FI_READ},
	[OP_ATOMIC] = {"an atomic", FI_ATOMIC | FI_WRITE},
	[OP_FETCH] = {"a fetching atomic", FI_ATOMIC | FI_READ},
	[OP_COMPARE] = {"a comparing atomic", FI_ATOMIC | FI_READ},
	[OP_COLLECTIVE] = {"a collective", FI_COLLECTIVE},
};

static bool read_error(struct fid_cq *cq, struct completion *completion)
{
	struct fi_cq_err_entry *entry = &completion->entry;
	char text[sizeof(completion->text)];

	entry->err_data = test_alloc(sizeof(text));
	entry->err_data_size = sizeof(text);
	ssize_t count = fi_cq_readerr(cq, entry, 0);

	/* Another thread took it. */
	if (count == -FI_EAGAIN)
		return false;
	test_status("fi_cq_readerr", count, 1);
	CHECK(entry->err);
	if (entry->err == FI_EADDRNOTAVAIL)
		return true;
	const char *said = fi_cq_strerror(cq, entry->prov_errno,
					  entry->err_data, text, sizeof(text));

	snprintf(completion->text, sizeof(text), "%s", said ? said : "");
	return true;
}

bool completion_poll(struct fid_cq *cq, struct completion *completion)
{
	/* Every format is a prefix of the error entry. */
	completion->entry = (struct fi_cq_err_entry){0};
	completion->source = FI_ADDR_NOTAVAIL;
	completion->text[0] = '\0';
	ssize_t count =
		fi_cq_readfrom(cq, &completion->entry, 1, &completion->source);

	if (count == -FI_EAGAIN)
		return false;
	if (count == -FI_EAVAIL)
		return read_error(cq, completion);
	test_status("fi_cq_readfrom", count, 1);
	return true;
}

struct completion completion_next(struct node *node, struct fid_cq *cq)
{
	struct completion completion;

	for (unsigned int turns = 0; !completion_poll(cq, &completion);) {
		node_progress(node);
		test_pause(&turns, "a completion");
	}
	return completion;
}

static bool count_loss(struct node *node, const struct fi_cq_err_entry *entry)
{
	if (!node->expects_loss || !entry->err || entry->op_context)
		return false;
	/* An inject that never left has an entry of its own. */
	*(entry->flags & FI_RECV ? &node->lost_receives : &node->lost_sends) +=
		entry->flags & (FI_MSG | FI_TAGGED | FI_RMA) ? 1 : entry->data;
	return true;
}

static void collect(struct node *node, struct fid_cq *cq)
{
	struct completion completion;

	while (completion_poll(cq, &completion)) {
		const struct fi_cq_err_entry *entry = &completion.entry;
		struct op *op = entry->op_context;

		if (count_loss(node, entry))
			continue;
		if (!op)
			test_fail("a stray completion: flags %#llx, %s %s",
				  (unsigned long long)entry->flags,
				  fi_strerror(entry->err), completion.text);
		if (op->done)
			test_fail("%s completed twice", kinds[op->kind].name);
		if (op->silent && !entry->err)
			test_fail(
				"%s wrote a completion that was not asked for",
				kinds[op->kind].name);
		op->completion = completion;
		op->done = true;
	}
}

void op_collect(struct node *node)
{
	collect(node, node->tx);
	collect(node, node->rx);
}

static struct fid_cq *queue_of(const struct op *op)
{
	return kinds[op->kind].flags & FI_RECV ? op->node->rx : op->node->tx;
}

ssize_t op_try(struct node *node, struct op *op)
{
	unsigned int turns = 0;
	ssize_t status;

	op->node = node;
	op->done = false;
	while ((status = op_call(op)) == -FI_EAGAIN) {
		collect(node, queue_of(op));
		node_progress(node);
		test_pause(&turns, "a post to be accepted");
	}
	return status;
}

static bool is_injected(const struct op *op)
{
	return op->form == FORM_INJECT || op->form == FORM_INJECT_DATA;
}

struct op *op_post(struct node *node, const struct op *op)
{
	struct op *copy = test_alloc(sizeof(*copy));

	*copy = *op;
	test_status(kinds[op->kind].name, op_try(node, copy), 0);
	return copy;
}

void op_cancel(struct op *op)
{
	struct fid_ep *ep = kinds[op->kind].flags & FI_RECV
				    ? node_receiver(op->node)
				    : op->node->ep;

	OK(fi_cancel(&ep->fid, op));
}

int op_status(struct op *op)
{
	for (unsigned int turns = 0;
	     collect(op->node, queue_of(op)), !op->done;) {
		node_progress(op->node);
		test_pause(&turns, kinds[op->kind].name);
	}
	return op->completion.entry.err;
}

struct op *op_wait(struct op *op)
{
	const uint64_t roles = FI_MSG | FI_TAGGED | FI_RMA | FI_ATOMIC |
			       FI_COLLECTIVE | FI_SEND | FI_RECV | FI_READ |
			       FI_WRITE;
	uint64_t wanted = kinds[op->kind].flags;

	if (is_injected(op))
		return op;
	if (op_status(op))
		test_fail("%s failed: %s (%s)", kinds[op->kind].name,
			  fi_strerror(op->completion.entry.err),
			  op->completion.text);
	if (!(wanted & FI_RECV) && op->peer != job_rank)
		board->traffic = true;
	/* Other providers add flags that the man pages do not forbid. */
	if (op->node->config.format != FI_CQ_FORMAT_CONTEXT)
		EQUAL(op->completion.entry.flags &
			      (test_options.weft ? roles : wanted),
		      wanted);
	return op;
}
