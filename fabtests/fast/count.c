/* usage: count domain|safe [hmem]
 *
 * The work that `run` counts under callgrind: each kind of 8-byte operation,
 * between two endpoints of this process, under that threading model.  With
 * `hmem` they have FI_HMEM and FI_MR_HMEM, as under Open MPI. */
#include <string.h>

#include <rdma/fi_atomic.h>
#include <rdma/fi_collective.h>
#include <valgrind/callgrind.h>
#include <weft/fi_ext_weft.h>

#include "../scaling/counted.h"

enum {
	OPERATIONS = 6400,
	WINDOW = 64,
	TAG = 5,
	ORDINARY = 1, /* keys */
	MAPPED = 2,
};

static struct node target, initiator;
static uint64_t word, result;

/* Each node's view of the group of both. */
static struct member {
	struct node *node;
	struct fid_av_set *set;
	fi_addr_t group;
	uint64_t sum;
} members[] = {{.node = &target}, {.node = &initiator}};

void progress(void)
{
	fi_cq_read(target.rx, NULL, 0);
	fi_cq_read(initiator.tx, NULL, 0);
}

/* Reads that many completions, and lets `other` work meanwhile, if given. */
static void reap(struct node *node, size_t count, struct node *other)
{
	struct fi_cq_tagged_entry entries[WINDOW];

	while (count) {
		ssize_t got;

		if (other)
			fi_cq_read(other->rx, entries, 1);
		got = fi_cq_read(node->tx, entries, WINDOW);
		if (got != -FI_EAGAIN)
			count -= (size_t)OK(got);
	}
}

static void post_receives(int count)
{
	while (count--)
		RETRY(fi_trecv(target.ep, &result, 8, NULL, FI_ADDR_UNSPEC, TAG,
			       0, &result));
}

static void inject(int count)
{
	while (count--)
		RETRY(fi_tinject(initiator.ep, &word, 8, initiator.peer[0],
				 TAG));
}

/* Each of these makes WINDOW operations. */

static void message(uint64_t key)
{
	for (int i = 0; i < WINDOW; i++) {
		post_receives(1);
		inject(1);
		reap(&target, 1, NULL);
	}
}

static void stream(uint64_t key)
{
	post_receives(WINDOW);
	inject(WINDOW);
	reap(&target, WINDOW, NULL);
}

/* Directed, masked and with CQ data. */
static void mpi_stream(uint64_t key)
{
	for (int i = 0; i < WINDOW; i++)
		RETRY(fi_trecv(target.ep, &result, 8, NULL, target.peer[0], TAG,
			       3ULL << 62, &result));
	for (int i = 0; i < WINDOW; i++)
		RETRY(fi_tinjectdata(initiator.ep, &word, 8, 1,
				     initiator.peer[0], TAG));
	reap(&target, WINDOW, NULL);
}

static void sends(uint64_t key)
{
	post_receives(WINDOW);
	for (int i = 0; i < WINDOW; i++)
		RETRY(fi_tsend(initiator.ep, &word, 8, NULL, initiator.peer[0],
			       TAG, &word));
	reap(&target, WINDOW, NULL);
	reap(&initiator, WINDOW, NULL);
}

static void unexpected(uint64_t key)
{
	inject(WINDOW);
	for (int i = 0; i < 4; i++)
		progress();
	post_receives(WINDOW);
	reap(&target, WINDOW, NULL);
}

static void put_stream(uint64_t key)
{
	for (int i = 0; i < WINDOW; i++)
		RETRY(fi_inject_write(initiator.ep, &word, 8, initiator.peer[0],
				      0, key));
	for (int i = 0; i < 4 && key != MAPPED; i++)
		progress();
}

static void put(uint64_t key)
{
	for (int i = 0; i < WINDOW; i++) {
		RETRY(fi_write(initiator.ep, &word, 8, NULL, initiator.peer[0],
			       0, key, &word));
		reap(&initiator, 1, key == MAPPED ? NULL : &target);
	}
}

static void get(uint64_t key)
{
	for (int i = 0; i < WINDOW; i++) {
		RETRY(fi_read(initiator.ep, &result, 8, NULL, initiator.peer[0],
			      0, key, &word));
		reap(&initiator, 1, key == MAPPED ? NULL : &target);
	}
}

static void fetch_add(uint64_t key)
{
	for (int i = 0; i < WINDOW; i++) {
		RETRY(fi_fetch_atomic(initiator.ep, &word, 1, NULL, &result,
				      NULL, initiator.peer[0], 0, key,
				      FI_UINT64, FI_SUM, &word));
		reap(&initiator, 1, key == MAPPED ? NULL : &target);
	}
}

static void open_set(struct member *member)
{
	struct fi_av_set_attr attr = {.start_addr = FI_ADDR_NOTAVAIL,
				      .end_addr = FI_ADDR_NOTAVAIL};
	struct node *node = member->node;

	insert(node, 1, node);
	OK(fi_av_set(node->av, &attr, &member->set, NULL));
	OK(fi_av_set_insert(member->set, node->peer[node == &target]));
	OK(fi_av_set_insert(member->set, node->peer[node != &target]));
	OK(fi_av_set_addr(member->set, &member->group));
}

static void collective(bool reduces)
{
	for (int i = 0; i < WINDOW; i++) {
		struct fi_cq_tagged_entry entry;

		for (struct member *m = members; m < members + 2; m++)
			OK(reduces ? fi_allreduce(m->node->ep, &word, 1, NULL,
						  &m->sum, NULL, m->group,
						  FI_UINT64, FI_SUM, 0, m)
				   : fi_barrier(m->node->ep, m->group, m));
		for (int left = 2, turn = 0; left; turn ^= 1) {
			ssize_t got =
				fi_cq_read(members[turn].node->tx, &entry, 1);

			left -= got != -FI_EAGAIN && OK(got);
		}
	}
}

static void barrier(uint64_t key)
{
	collective(false);
}

static void allreduce(uint64_t key)
{
	collective(true);
}

static const struct {
	const char *name;
	void (*run)(uint64_t key);
	uint64_t key;
} kinds[] = {
	{"message", message, 0},
	{"stream", stream, 0},
	{"sends", sends, 0},
	{"unexpected", unexpected, 0},
	{"mpi_stream", mpi_stream, 0},
	{"put_stream", put_stream, ORDINARY},
	{"put", put, ORDINARY},
	{"get", get, ORDINARY},
	{"fetch_add", fetch_add, ORDINARY},
	{"mapped_put_stream", put_stream, MAPPED},
	{"mapped_put", put, MAPPED},
	{"mapped_get", get, MAPPED},
	{"mapped_fetch_add", fetch_add, MAPPED},
	{"barrier", barrier, 0},
	{"allreduce", allreduce, 0},
};

static void count_kinds(void)
{
	for (size_t k = 0; k < sizeof(kinds) / sizeof(*kinds); k++) {
		/* Enough to fill the pools, and to have the key's rkey. */
		for (int i = 0; i < 8; i++) {
			kinds[k].run(kinds[k].key);
			for (int j = 0; j < 4; j++)
				progress();
		}
		CALLGRIND_ZERO_STATS;
		for (int i = 0; i < OPERATIONS / WINDOW; i++)
			kinds[k].run(kinds[k].key);
		CALLGRIND_DUMP_STATS_AT(kinds[k].name);
	}
}

int main(int argc, char **argv)
{
	const uint64_t access = FI_REMOTE_READ | FI_REMOTE_WRITE;
	static uint64_t ordinary;
	struct fi_weft_domain_ops *ops;
	struct fid_mr *mrs[2];
	void *mapped;

	if (argc != 2 && argc != 3)
		errx(2, "usage: count domain|safe [hmem]");
	target.config.progress = FI_PROGRESS_MANUAL;
	target.config.threading =
		strcmp(argv[1], "safe") ? FI_THREAD_DOMAIN : FI_THREAD_SAFE;
	target.config.caps = FI_COLLECTIVE | (argc == 3 ? FI_HMEM : 0);
	target.config.mr_mode = argc == 3 ? FI_MR_HMEM : 0;
	initiator.config = target.config;
	OK(bare_open(&target, NULL));
	OK(bare_open(&initiator, NULL));
	insert(&target, 0, &initiator);
	insert(&initiator, 0, &target);
	open_set(&members[0]);
	open_set(&members[1]);
	OK(fi_open_ops(&target.domain->fid, FI_WEFT_DOMAIN_OPS, 0,
		       (void **)&ops, NULL));
	OK(ops->alloc(target.domain, 8, &mapped));
	OK(fi_mr_reg(target.domain, &ordinary, 8, access, 0, ORDINARY, 0,
		     &mrs[0], NULL));
	OK(fi_mr_reg(target.domain, mapped, 8, access, 0, MAPPED, 0, &mrs[1],
		     NULL));
	post_receives(1);
	inject(1);
	reap(&target, 1, &initiator);

	hold_service_threads(true);
	CALLGRIND_START_INSTRUMENTATION;
	count_kinds();
	CALLGRIND_STOP_INSTRUMENTATION;
	hold_service_threads(false);

	OK(fi_close(&mrs[0]->fid));
	OK(fi_close(&mrs[1]->fid));
	OK(fi_close(&members[0].set->fid));
	OK(fi_close(&members[1].set->fid));
	OK(bare_close(&initiator));
	OK(bare_close(&target));
	return 0;
}
