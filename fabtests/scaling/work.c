/* usage: work COUNT [KIND]
 *
 * The work that `run` counts under callgrind: each kind with COUNT operations,
 * and then with ten times as many.  Two endpoints send to a third. */

#include <stdlib.h>
#include <string.h>

#include <valgrind/callgrind.h>
#include <weft/fi_ext_weft.h>

#include "counted.h"

enum {
	TAG = 5,
	MASK = 0xff,
	KEYS_MAX = 10000,
	LINE = 64
};

#define MARKER (1ULL << 62)

static struct node receiver, senders[2];
static uint64_t sink;

void progress(void)
{
	fi_cq_read(receiver.rx, NULL, 0);
	fi_cq_read(senders[0].tx, NULL, 0);
	fi_cq_read(senders[1].tx, NULL, 0);
}

static void reap(struct node *node, size_t count, int error)
{
	struct completion completion;

	while (count) {
		if (!bare_poll(node, &completion)) {
			progress();
			continue;
		}
		if (completion.entry.err != error)
			errx(EXIT_FAILURE, "a completion has error %d, not %d",
			     completion.entry.err, error);
		count--;
	}
}

static void *context_of(size_t index)
{
	return (void *)(uintptr_t)(LINE * (index + 1));
}

static void receive(fi_addr_t from, uint64_t tag, uint64_t ignore, size_t index)
{
	RETRY(fi_trecv(receiver.ep, &sink, sizeof(sink), NULL, from, tag,
		       ignore, context_of(index)));
}

static void inject(int from, uint64_t tag)
{
	RETRY(fi_tinject(senders[from].ep, &tag, sizeof(tag),
			 senders[from].peer[0], tag));
}

/* Returns when the earlier messages have arrived. */
static void settle(int from)
{
	receive(FI_ADDR_UNSPEC, MARKER, 0, 0);
	inject(from, MARKER);
	reap(&receiver, 1, 0);
}

static void cancel_all(struct node *node, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		OK(fi_cancel(&node->ep->fid,
			     context_of(i % 2 ? i / 2 : count - 1 - i / 2)));
		reap(node, 1, FI_ECANCELED);
	}
}

static void cancel_receives(size_t count)
{
	for (size_t i = 0; i < count; i++)
		receive(FI_ADDR_UNSPEC, i % 2 ? TAG : i, 0, i);
	cancel_all(&receiver, count);
}

static void directed_posted(size_t count)
{
	for (size_t i = 0; i < count; i++)
		receive(receiver.peer[i >= count / 2], TAG, 0, i);
	for (int from = 1; from >= 0; from--) {
		for (size_t i = 0; i < count / 2; i++)
			inject(from, TAG);
		reap(&receiver, count / 2, 0);
	}
}

static void directed_unexpected(size_t count)
{
	for (int from = 0; from < 2; from++) {
		for (size_t i = 0; i < count / 2; i++)
			inject(from, TAG);
		settle(from);
	}
	for (size_t i = 0; i < count; i++)
		receive(receiver.peer[i < count / 2], TAG, 0, i);
	reap(&receiver, count, 0);
}

static void masked_posted(size_t count)
{
	for (size_t i = 0; i < count; i++)
		receive(FI_ADDR_UNSPEC, i * (MASK + 1), MASK, i);
	for (size_t i = count; i--;)
		inject(0, i * (MASK + 1) + (i & MASK));
	reap(&receiver, count, 0);
}

static void masked_unexpected(size_t count)
{
	for (size_t i = 0; i < count; i++)
		inject(0, i * (MASK + 1) + (i & MASK));
	settle(0);
	for (size_t i = count; i--;)
		receive(FI_ADDR_UNSPEC, i * (MASK + 1), MASK, i);
	reap(&receiver, count, 0);
}

/* Reads from regions in turn: a tenth of KEYS_MAX, and the next time all. */
static void rotate_keys(size_t count)
{
	static struct fid_mr *regions[KEYS_MAX];
	static size_t keys = KEYS_MAX / 10;
	struct fi_weft_domain_ops *ops;
	char *memory;

	OK(fi_open_ops(&receiver.domain->fid, FI_WEFT_DOMAIN_OPS, 0,
		       (void **)&ops, NULL));
	OK(ops->alloc(receiver.domain, keys * LINE, (void **)&memory));
	for (size_t i = 0; i < keys; i++)
		OK(fi_mr_reg(receiver.domain, memory + i * LINE, LINE,
			     FI_REMOTE_READ, 0, i, 0, &regions[i], NULL));
	for (size_t i = 0; i < 8 * keys; i++) {
		RETRY(fi_read(senders[0].ep, &sink, sizeof(sink), NULL,
			      senders[0].peer[0], 0, i % keys, &sink));
		reap(&senders[0], 1, 0);
	}
	for (size_t i = 0; i < keys; i++)
		OK(fi_close(&regions[i]->fid));
	OK(ops->free(receiver.domain, memory));
	keys = KEYS_MAX;
}

static const struct {
	const char *name;
	void (*run)(size_t count);
} kinds[] = {
	{"cancel_receives", cancel_receives},
	{"directed_posted", directed_posted},
	{"directed_unexpected", directed_unexpected},
	{"masked_posted", masked_posted},
	{"masked_unexpected", masked_unexpected},
	{"rotate_keys", rotate_keys},
};

int main(int argc, char **argv)
{
	size_t count = argc > 1 ? strtoul(argv[1], NULL, 10) : 0;

	if (!count || count % 2)
		errx(2, "usage: work COUNT [KIND], where COUNT is even");
	receiver.config.progress = FI_PROGRESS_MANUAL;
	senders[0].config = senders[1].config = receiver.config;
	OK(bare_open(&receiver, NULL));
	for (int i = 0; i < 2; i++) {
		OK(bare_open(&senders[i], NULL));
		insert(&senders[i], 0, &receiver);
		insert(&receiver, i, &senders[i]);
	}
	settle(0);
	settle(1);
	CALLGRIND_START_INSTRUMENTATION;
	for (size_t i = 0; i < sizeof(kinds) / sizeof(*kinds); i++) {
		for (size_t n = count;
		     n <= 10 * count &&
		     (argc < 3 || !strcmp(argv[2], kinds[i].name));
		     n *= 10) {
			CALLGRIND_ZERO_STATS;
			kinds[i].run(n);
			CALLGRIND_DUMP_STATS_AT(kinds[i].name);
		}
	}
	OK(bare_close(&senders[0]));
	OK(bare_close(&senders[1]));
	OK(bare_close(&receiver));
	return EXIT_SUCCESS;
}
