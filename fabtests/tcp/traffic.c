/* Traffic for the script system-calls, which counts between calls of getppid.
 */
#include <unistd.h>

#include "../conformance/common.h"

enum {
	ROUNDS = 100,
	WINDOW = 64
};

static void await(struct fid_cq *cq, int count)
{
	struct fi_cq_tagged_entry entries[WINDOW];

	while (count) {
		ssize_t got = fi_cq_read(cq, entries, count);

		CHECK(got > 0 || got == -FI_EAGAIN);
		count -= got > 0 ? (int)got : 0;
	}
}

static void post_receives(struct node *node, uint64_t *words, int count)
{
	for (int i = 0; i < count; i++)
		OK(fi_trecv(node->ep, &words[i], 8, NULL, FI_ADDR_UNSPEC, 0, 0,
			    NULL));
}

/* Rank 0 sends a window, and rank 1 answers it with one message. */
static void run(int window)
{
	struct node *node =
		START(.caps = FI_TAGGED, .threading = FI_THREAD_DOMAIN,
		      .progress = FI_PROGRESS_MANUAL);
	int sends = job_rank ? 1 : window, receives = job_rank ? window : 1;
	uint64_t words[WINDOW];

	for (uint64_t round = 0; round < 2ULL * ROUNDS; round++) {
		if (round == ROUNDS)
			getppid();
		post_receives(node, words, receives);
		if (job_rank == 1)
			await(node->rx, receives);
		for (int i = 0; i < sends; i++)
			OK(fi_tsend(node->ep, &round, 8, NULL,
				    node->peer[OTHER], 0, NULL));
		await(node->tx, sends);
		if (job_rank == 0)
			await(node->rx, receives);
		EQUAL(words[receives - 1], round);
	}
	getppid();
}

TEST(traffic, lone, 2)
{
	run(1);
}

TEST(traffic, windows, 2)
{
	run(WINDOW);
}
