/* Each threading level, with as much sharing as it allows. */
#include "common.h"

#define CAPS (FI_TAGGED | FI_RMA | FI_ATOMIC)

enum {
	THREADS = 3,
	ROUNDS = 30,
	SLICE = 40000
};

struct team {
	struct node *nodes[THREADS];
	struct region *regions[THREADS];
};

/* Each thread talks to its twin; all that share a region add to its word. */
static void work(int index, void *argument)
{
	struct team *team = argument;
	struct node *node = team->nodes[index];
	struct region *region = team->regions[index];
	size_t offset = 8 + (size_t)index * SLICE;

	for (uint64_t round = 0; round < ROUNDS; round++) {
		uint64_t tag = round * THREADS + index;
		size_t size = round % 5 ? SMALL : SLICE;
		struct op *sent =
			send_pattern(node, OP_TSEND, OTHER, tag, size);

		RUN(node, OP_FETCH, .region = region, .datatype = FI_UINT64,
		    .atomic = FI_SUM, .buf = buffer_of_word(1), .len = 8,
		    .result = buffer_new(8));
		RUN(node, OP_WRITE, .flags = FI_DELIVERY_COMPLETE,
		    .peer = OTHER, .region = region, .offset = offset,
		    .buf = sent->buf, .len = size);
		buffer_check(RUN(node, OP_READ, .peer = OTHER, .region = region,
				 .offset = offset, .buf = buffer_new(size),
				 .len = size)
				     ->buf,
			     size, tag);
		expect_pattern(receive_blank(node, OP_TRECV, tag, size), tag,
			       size);
		WAIT(sent);
	}
}

enum sharing {
	NOTHING,
	DOMAIN,
	QUEUES,
	ENDPOINT
};

static void run_team(enum fi_threading level, enum sharing sharing)
{
	struct node_config config = {.caps = CAPS, .threading = level};
	struct team team;

	for (int i = 0; i < THREADS; i++) {
		team.nodes[i] = i && sharing == ENDPOINT ? team.nodes[0]
							 : node_start(&config);
		team.regions[i] =
			i && sharing
				? team.regions[0]
				: region_start(team.nodes[i],
					       8 + (size_t)THREADS * SLICE);
		config.domain_of = sharing == DOMAIN ? team.nodes[0] : NULL;
		config.queues_of = sharing == QUEUES ? team.nodes[0] : NULL;
	}
	if (test_options.weft)
		EQUAL(team.nodes[0]->info->domain_attr->threading, level);
	test_threads(THREADS, work, &team);
	job_barrier();
	if (job_rank == 0)
		EQUAL(buffer_word(team.regions[0]->data),
		      2 * ROUNDS * (sharing ? THREADS : 1));
}

TEST(threads, safe_on_one_endpoint, 2)
{
	run_team(FI_THREAD_SAFE, ENDPOINT);
}

TEST(threads, safe_on_one_queue, 2)
{
	run_team(FI_THREAD_SAFE, QUEUES);
}

TEST(threads, fid, 2)
{
	run_team(FI_THREAD_FID, DOMAIN);
}

TEST(threads, endpoint, 2)
{
	run_team(FI_THREAD_ENDPOINT, DOMAIN);
}

TEST(threads, completion, 2)
{
	run_team(FI_THREAD_COMPLETION, DOMAIN);
}

TEST(threads, domain, 2)
{
	run_team(FI_THREAD_DOMAIN, NOTHING);
}

static void churn_or_talk(int index, void *argument)
{
	struct node *node = argument;
	struct node_name name = node_name(node);

	for (uint64_t round = 0; round < ROUNDS; round++) {
		if (index == 0) {
			pass_message(node, round, MEDIUM);
			continue;
		}
		struct region *region = region_register(node, buffer_new(8), 8,
							FI_REMOTE_WRITE);

		for (int i = 0; i < 20; i++)
			node_insert(node, &name);
		test_close(&region->mr->fid);
	}
}

/* Tables grow and shrink under a thread that is using them. */
TEST(threads, control_calls_beside_traffic, 2)
{
	test_threads(
		THREADS, churn_or_talk,
		START(.caps = CAPS | FI_SOURCE, .threading = FI_THREAD_SAFE));
}

struct duel {
	struct node *node;
	atomic_bool over;
};

static void read_or_close_siblings(int index, void *argument)
{
	struct duel *duel = argument;
	struct node *node = duel->node;
	struct fi_cq_tagged_entry entry;

	while (index && !duel->over)
		RETURNS(fi_cq_read(node->rx, &entry, 1), -FI_EAGAIN);
	for (int round = 0; !index && round < ROUNDS; round++) {
		struct node *sibling =
			OPEN(.caps = CAPS, .threading = FI_THREAD_DOMAIN,
			     .queues_of = node);

		test_sleep(1e-4);
		test_close(&sibling->ep->fid);
	}
	duel->over = true;
}

/* Control calls are safe at every level, so one may run beside a read. */
TEST(threads, endpoint_closes_beside_a_read, 1, .weft_only = true)
{
	struct duel duel = {
		.node = OPEN(.caps = CAPS, .threading = FI_THREAD_DOMAIN)};

	test_close(&duel.node->ep->fid);
	test_threads(2, read_or_close_siblings, &duel);
}
