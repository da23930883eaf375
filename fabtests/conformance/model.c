/*
 * Random sends, receives, peeks and cancels against a reference matcher.  Both
 * processes draw the same steps and keep the same model; both send, and rank 0
 * receives.  With one sender at a time, the order of the messages and the order
 * of the receives decide the pairs, whichever arrives first.
 */
#include <sys/param.h>

#include "common.h"

enum {
	STEPS = 400,
	TAGS = 4,
	ANY = -1,
	FLUSH_TAG = 0x100
};

struct item {
	bool is_message;
	bool waiting;
	int source;
	uint64_t tag;
	uint64_t ignore;
	size_t size;
	struct item *message; /* that a receive is owed */
	struct op *op;
};

struct model {
	struct node *node;
	uint64_t random;
	struct item items[2 * STEPS];
	size_t count;
	int sending; /* the rank that may have messages on the way, or ANY */
};

static const size_t sizes[] = {0,     1,     32,    41,	   1024,  1025,
			       4096,  4097,  8192,  8193,  16384, 32768,
			       32769, 65536, 65537, 140000};

static struct item *draw(struct model *model, bool is_message)
{
	static const uint64_t masks[] = {0, 0, 0, 1, 2, 3};
	struct item *item = &model->items[model->count++];
	uint64_t *random = &model->random;

	item->is_message = is_message;
	item->tag = test_random(random, TAGS);
	item->ignore = masks[test_random(random, COUNT_OF(masks))];
	item->source = (int)test_random(random, is_message ? 2 : 4);
	if (item->source > 1)
		item->source = ANY;
	item->size = sizes[test_random(random, COUNT_OF(sizes))];
	if (!is_message && test_random(random, 4))
		item->size = sizes[COUNT_OF(sizes) - 1];
	return item;
}

static bool accepts(const struct item *receive, const struct item *message)
{
	return !((receive->tag ^ message->tag) & ~receive->ignore) &&
	       (receive->source == ANY || receive->source == message->source);
}

/* The reference: the oldest waiting item of the other kind that fits. */
static struct item *find_partner(struct model *model, const struct item *item)
{
	for (struct item *old = model->items; old < item; old++)
		if (old->waiting && old->is_message != item->is_message &&
		    (item->is_message ? accepts(old, item)
				      : accepts(item, old)))
			return old;
	return NULL;
}

static void enter(struct model *model, struct item *item)
{
	struct item *partner = find_partner(model, item);

	item->waiting = !partner;
	if (!partner)
		return;
	partner->waiting = false;
	if (item->is_message)
		partner->message = item;
	else
		item->message = partner;
}

/* Afterwards the provider holds what the model holds. */
static void flush(struct model *model)
{
	if (job_rank == model->sending)
		send_pattern(model->node, OP_TSEND, 0, FLUSH_TAG, 1);
	if (job_rank == 0 && model->sending != ANY)
		WAIT(receive_blank(model->node, OP_TRECV, FLUSH_TAG, 1));
	job_barrier();
	model->sending = ANY;
}

static void post_message(struct model *model, struct item *item)
{
	uint64_t serial = item - model->items;

	if (model->sending != item->source)
		flush(model);
	model->sending = item->source;
	enter(model, item);
	if (job_rank == item->source)
		item->op = POST(model->node, OP_TSEND, FORM_DATA,
				.tag = item->tag, .data = serial,
				.buf = buffer_filled(item->size, serial),
				.len = item->size);
}

static void post_receive(struct model *model, struct item *item, uint64_t flags)
{
	if (job_rank == 0)
		item->op = POST(
			model->node, OP_TRECV, .flags = flags, .tag = item->tag,
			.ignore = item->ignore, .directed = item->source != ANY,
			.peer = MAX(item->source, 0),
			.buf = flags ? NULL : buffer_new(item->size + GUARD),
			.len = flags ? 0 : item->size);
}

static void check_identity(struct model *model, const struct op *op,
			   const struct item *message)
{
	EQUAL(op->completion.entry.data, message - model->items);
	EQUAL(op->completion.entry.tag, message->tag);
	if (!op->completion.entry.err)
		EQUAL(op->completion.source,
		      model->node->peer[message->source]);
}

static void peek(struct model *model, struct item *item, bool claim)
{
	struct item *found = find_partner(model, item);

	flush(model);
	post_receive(model, item, claim ? FI_PEEK | FI_CLAIM : FI_PEEK);
	struct op *op = item->op;

	item->op = NULL;
	if (found && claim)
		enter(model, item);
	if (op)
		EQUAL(op_status(op), found ? 0 : FI_ENOMSG);
	if (op && found) {
		check_identity(model, op, found);
		EQUAL(op->completion.entry.len, found->size);
	}
	if (op && found && claim) {
		op->flags = FI_CLAIM;
		op->buf = buffer_new(item->size + GUARD);
		op->len = item->size;
		OK(op_try(model->node, op));
		item->op = op;
	}
}

static void cancel(struct model *model, struct item *item)
{
	if (item->is_message || !item->waiting)
		return;
	flush(model);
	item->waiting = false;
	if (!item->op)
		return;
	OK(fi_cancel(&model->node->ep->fid, item->op));
	EQUAL(op_status(item->op), FI_ECANCELED);
	buffer_check_blank(item->op->buf, item->size);
	item->op = NULL;
}

static void receive(struct model *model, struct item *item)
{
	enter(model, item);
	post_receive(model, item, 0);
}

static void step(struct model *model)
{
	uint32_t choice = test_random(&model->random, 20);

	if (choice < 8)
		post_message(model, draw(model, true));
	else if (choice < 15)
		receive(model, draw(model, false));
	else if (choice < 18)
		peek(model, draw(model, false), choice == 15);
	else
		for (size_t i = model->count; i-- > model->count * 7 / 8;)
			cancel(model, &model->items[i]);
}

static void drain(struct model *model)
{
	for (size_t i = 0, count = model->count; i < count; i++)
		cancel(model, &model->items[i]);
	for (size_t i = 0, count = model->count; i < count; i++) {
		if (!model->items[i].waiting)
			continue;
		struct item *item = draw(model, false);

		item->ignore = TAGS - 1;
		item->source = ANY;
		receive(model, item);
	}
}

static void verify(struct model *model, const struct item *item)
{
	const struct item *message = item->message;
	size_t length = MIN(item->size, message->size);

	EQUAL(op_status(item->op), length < message->size ? FI_ETRUNC : 0);
	check_identity(model, item->op, message);
	EQUAL(item->op->completion.entry.len, length);
	buffer_check(item->op->buf, length, message - model->items);
	buffer_check_blank((char *)item->op->buf + length, GUARD);
}

/* Other providers need not match the messages of two senders in order of
 * arrival. */
TEST(match, model, 2, .weft_only = true)
{
	struct model *model = test_alloc(sizeof(*model));

	model->node = START(.caps = FI_TAGGED | FI_DIRECTED_RECV | FI_SOURCE);
	model->random = test_options.seed;
	model->sending = ANY;
	for (int i = 0; i < STEPS; i++) {
		test_note("--seed %u, step %d", test_options.seed, i);
		step(model);
	}
	drain(model);
	for (size_t i = 0; i < model->count; i++) {
		const struct item *item = &model->items[i];

		test_note("--seed %u, item %zu", test_options.seed, i);
		if (item->op && item->is_message)
			WAIT(item->op);
		else if (item->op)
			verify(model, item);
	}
}
