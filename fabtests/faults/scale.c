/* Far more peers than descriptors. */
#include <pthread.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "../conformance/extension.h"
#include "bare.h"
#include "scene.h"

enum {
	PEERS = 5000,
	PROCESSES = 10,
	SHARE = PEERS / PROCESSES,
	RANKS = 256,
	NAMING = PEERS,
};

/* One poll of a peer's queue visits all its endpoints, so it rests between. */
static void await_completions(struct node *node, long count)
{
	struct fi_cq_tagged_entry entries[SHARE];
	struct completion completion;

	for (unsigned int turns = 0; count;) {
		ssize_t got = fi_cq_read(node->rx, entries, SHARE);

		if (got == -FI_EAVAIL && bare_poll(node, &completion))
			test_fail("%s", completion.text);
		count -= got > 0 ? got : 0;
		test_pause(&turns, "a completion");
		if (job_rank && count)
			test_sleep(0.2);
	}
}

/* Each of its endpoints gives its name, and then answers a request in each
 * round. */
static void be_peers(const struct node_name *server, int rounds)
{
	struct node *first = OPEN(.caps = FI_TAGGED, .one_cq = true),
		    *nodes[SHARE];
	fi_addr_t address = node_insert(first, server);
	uint64_t *words = test_alloc(SHARE * sizeof(*words));

	for (int i = 0; i < SHARE; i++) {
		struct node_name name;

		nodes[i] = OPEN(.caps = FI_TAGGED, .one_cq = true,
				.domain_of = first, .queues_of = first);
		name = node_name(nodes[i]);
		OK(fi_tinject(nodes[i]->ep, &name, sizeof(name), address,
			      NAMING));
	}
	for (int round = 0; round < rounds; round++) {
		for (int i = 0; i < SHARE; i++)
			OK(fi_trecv(nodes[i]->ep, &words[i], 8, NULL,
				    FI_ADDR_UNSPEC, 0, 0, NULL));
		await_completions(first, SHARE);
		for (int i = 0; i < SHARE; i++)
			OK(fi_tinject(nodes[i]->ep, &words[i], 8, address,
				      words[i] % PEERS));
	}
}

static void serve_peers(struct node *node, uint64_t rounds)
{
	struct node_name *names = test_alloc(PEERS * sizeof(*names));
	uint64_t *words = test_alloc(PEERS * sizeof(*words));

	for (int i = 0; i < PEERS; i++)
		OK(fi_trecv(node->ep, &names[i], sizeof(*names), NULL,
			    FI_ADDR_UNSPEC, NAMING, 0, NULL));
	await_completions(node, PEERS);
	for (int i = 0; i < PEERS; i++)
		EQUAL(node_insert(node, &names[i]), i);
	for (uint64_t base = 0; base < rounds * PEERS; base += PEERS) {
		for (uint64_t i = 0; i < PEERS; i++) {
			OK(fi_trecv(node->ep, &words[i], 8, NULL, i, i, 0,
				    NULL));
			OK(fi_tinject(node->ep, &(uint64_t){base + i}, 8, i,
				      0));
		}
		await_completions(node, PEERS);
		for (uint64_t i = 0; i < PEERS; i++)
			EQUAL(words[i], base + i);
	}
}

static void remove_peers(struct node *node, long descriptors)
{
	for (fi_addr_t address = 0; address < PEERS; address++)
		OK(fi_av_remove(node->av, &address, 1, 0));
	for (unsigned int turns = 0; process_descriptors() > descriptors;) {
		node_linger(node, 0.05);
		test_pause(&turns, "the connections to close");
	}
}

static void meet_thousands(rlim_t descriptors, int rounds)
{
	struct node_name mine = {0}, names[JOB_MAX];
	struct node *node = NULL;
	struct rlimit limit;
	long before;

	OK(getrlimit(RLIMIT_NOFILE, &limit));
	if (limit.rlim_max < 2ULL * PEERS)
		test_skip("the peers need a higher ulimit -Hn");
	limit.rlim_cur = job_rank ? 8ULL * SHARE : descriptors;
	OK(setrlimit(RLIMIT_NOFILE, &limit));
	if (job_rank == 0) {
		node = OPEN(.caps = FI_TAGGED | FI_DIRECTED_RECV,
			    .one_cq = true);
		mine = node_name(node);
	} else {
		unsetenv("FI_WEFT_STATS");
	}
	before = process_descriptors();
	job_gather(&mine, sizeof(mine), names);
	if (node) {
		serve_peers(node, rounds);
		remove_peers(node, before + 2);
	} else {
		be_peers(names, rounds);
	}
	job_barrier_passive();
}

#define THOUSANDS(title)                                                       \
	TEST(scale, title, 1 + PROCESSES, .weft_only = true, .fatal = true)

THOUSANDS(five_thousand_peers_under_256_descriptors)
{
	meet_thousands(256, 2);
}

THOUSANDS(connected_peers_are_removed_at_once)
{
	meet_thousands(2ULL * PEERS, 0);
}

struct board {
	pthread_barrier_t barrier;
	struct node_name names[RANKS];
};

/* It sleeps as it waits: there are far more of these than cores. */
static int be_rank(struct board *board, uint64_t rank)
{
	struct node node = {.config.wait = FI_WAIT_UNSPEC};
	struct fi_cq_tagged_entry entries[RANKS];
	uint64_t words[RANKS];
	const char *route;

	prctl(PR_SET_PDEATHSIG, SIGKILL);
	OK(bare_open(&node, NULL));
	board->names[rank] = node_name(&node);
	pthread_barrier_wait(&board->barrier);
	for (uint64_t i = 0; i < RANKS; i++) {
		node_insert(&node, &board->names[i]);
		OK(fi_trecv(node.ep, &words[i], 8, NULL, FI_ADDR_UNSPEC, i, 0,
			    NULL));
	}
	for (uint64_t i = 0; i < RANKS; i++)
		OK(fi_tinject(node.ep, &rank, 8, (rank + i) % RANKS, rank));
	for (ssize_t left = RANKS, got; left; left -= got > 0 ? got : 0) {
		got = fi_cq_sread(node.rx, entries, RANKS, NULL, 1000);
		CHECK(got > 0 || got == -FI_EAGAIN);
	}
	for (uint64_t i = 0; i < RANKS; i++) {
		EQUAL(words[i], i);
		OK(ep_ops(&node)->route(node.ep, i, &route));
		CHECK(!strcmp(route, "shm"));
	}
	pthread_barrier_wait(&board->barrier);
	return bare_close(&node);
}

/* The kernel allows such a user as many descriptors in flight as ulimit -n.
 * The default list is in force, so a change of transport would show. */
TEST(scale, all_to_all_as_an_ordinary_user, 1, .weft_only = true, .fatal = true)
{
	struct board *board = mmap(NULL, sizeof(*board), PROT_READ | PROT_WRITE,
				   MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	pthread_barrierattr_t shared;
	struct fi_info *info;
	int status;

	unsetenv("FI_WEFT_STATS");
	unsetenv("FI_WEFT_TRANSPORT");
	process_become_nobody();
	OK(setrlimit(RLIMIT_NOFILE, &(struct rlimit){1024, 1024}));
	pthread_barrierattr_init(&shared);
	pthread_barrierattr_setpshared(&shared, PTHREAD_PROCESS_SHARED);
	OK(pthread_barrier_init(&board->barrier, &shared, RANKS));
	/* libfabric is slow to start, so it does that once. */
	OK(fi_getinfo(NODE_API, NULL, NULL, FI_PROV_ATTR_ONLY, NULL, &info));
	fi_freeinfo(info);
	for (int rank = 0; rank < RANKS; rank++)
		if (!fork())
			_exit(be_rank(board, rank) != 0);
	for (int rank = 0; rank < RANKS; rank++)
		CHECK(wait(&status) > 0 && !status);
}
