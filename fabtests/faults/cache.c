/* Connections close when they are not wanted or something runs short, and
 * nobody notices. */
#include <fcntl.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

#include "../conformance/extension.h"
#include "scene.h"
#include "tap.h"

#define CACHE(title, processes)                                                \
	TEST(cache, title, processes, .weft_only = true, .fatal = true)

enum {
	/* What Weft leaves to the application under a limit of LIMIT. */
	LIMIT = 320,
	RESERVE = 40,
	ROUNDS = 40,
};

static int fillers[LIMIT], filler_count;

static void free_descriptors(int count)
{
	while (count--)
		close(fillers[--filler_count]);
}

/* Fills the process with descriptors, but for so many. */
static void leave_descriptors(int count)
{
	int fd;

	OK(setrlimit(RLIMIT_NOFILE, &(struct rlimit){LIMIT, LIMIT}));
	while ((fd = open("/dev/null", O_RDONLY | O_CLOEXEC)) >= 0)
		fillers[filler_count++] = fd;
	free_descriptors(count);
}

static void remove_and_insert(struct node *node, int rank, double pause)
{
	struct node_name name = {.length = sizeof(name.bytes)};

	OK(fi_av_lookup(node->av, node->peer[rank], name.bytes, &name.length));
	OK(fi_av_remove(node->av, &node->peer[rank], 1, 0));
	node_linger(node, pause);
	node->peer[rank] = node_insert(node, &name);
}

/* Rank 0 removes rank 1's address until the connection has gone. */
static void park_by_removal(struct node *node)
{
	struct node_name name = {.length = sizeof(name.bytes)};

	job_barrier();
	if (job_rank == 0) {
		OK(fi_av_lookup(node->av, node->peer[1], name.bytes,
				&name.length));
		OK(fi_av_remove(node->av, &node->peer[1], 1, 0));
	} else {
		await_disconnection(node, 0);
	}
	job_barrier();
	if (job_rank == 0)
		node->peer[1] = node_insert(node, &name);
	job_barrier();
}

CACHE(removing_an_address_frees_its_connection, 2)
{
	struct scene scene = scene_start();
	long connected;

	for (int round = 0; round < 3; round++) {
		scene_exercise(&scene, OTHER);
		connected = process_descriptors();
		park_by_removal(scene.node);
		for (unsigned int turns = 0;
		     process_descriptors() >= connected;) {
			node_progress(scene.node);
			test_pause(&turns, "a descriptor to close");
		}
		job_barrier();
	}
}

CACHE(an_address_that_comes_back_keeps_its_connection, 2)
{
	struct node *node = START(.caps = ALL_CAPS);
	int cm_msgs;

	pass_message(node, 1, SMALL);
	job_barrier();
	cm_msgs = process_cm_msgs_sent();
	remove_and_insert(node, OTHER, 0);
	node_linger(node, 0.2);
	CHECK(is_connected(node, OTHER));
	CHECK(transport_is("shm") || process_cm_msgs_sent() == cm_msgs);
	job_barrier();
}

CACHE(messages_and_receives_outlast_the_connection, 2)
{
	struct node *node = START(.caps = ALL_CAPS);
	struct op *directed = NULL;

	WAIT(send_pattern(node, OP_TSEND, OTHER, 1, MEDIUM));
	if (job_rank == 1)
		directed = POST(node, OP_TRECV, .directed = true, .tag = 2,
				.buf = buffer_new(LARGE + GUARD), .len = LARGE);
	flush_messages(node);
	park_by_removal(node);
	expect_pattern(receive_blank(node, OP_TRECV, 1, MEDIUM), 1, MEDIUM);
	if (directed)
		expect_pattern(directed, 2, LARGE);
	else
		WAIT(send_pattern(node, OP_TSEND, 1, 2, LARGE));
}

/* Rank 1 has a long send of each tag waiting at rank 0, and no connection. */
static void park_with_long_sends(struct node *node, struct op **sends,
				 int count)
{
	for (int tag = 0; job_rank == 1 && tag < count; tag++)
		sends[tag] = send_pattern(node, OP_TSEND, 0, tag, LARGE);
	flush_messages(node);
	park_by_removal(node);
}

CACHE(long_sends_outlast_the_connection, 2)
{
	struct node *node = START(.caps = ALL_CAPS);
	struct op *sends[4] = {0};

	park_with_long_sends(node, sends, COUNT_OF(sends));
	if (job_rank == 0)
		expect_pattern(receive_blank(node, OP_TRECV, 0, LARGE), 0,
			       LARGE);
	else
		WAIT(sends[0]);
	park_by_removal(node);
	if (job_rank == 0)
		RUN(node, OP_TRECV, .tag = 1, .flags = FI_PEEK | FI_DISCARD);
	else
		WAIT(sends[1]);
	park_by_removal(node);
	if (job_rank == 1) {
		op_cancel(sends[2]);
		EQUAL(op_status(sends[2]), FI_ECANCELED);
	}
	job_barrier();
	if (job_rank == 0)
		expect_pattern(POST(node, OP_TRECV, .ignore = UINT64_MAX,
				    .buf = buffer_new(LARGE + GUARD),
				    .len = LARGE),
			       3, LARGE);
	else
		WAIT(sends[3]);
}

/* The receive needs no payload, so it completes before there is a connection.
 */
CACHE(a_sender_hears_of_a_receive_just_before_close, 2)
{
	struct node *node = START(.caps = ALL_CAPS);
	struct op *send = NULL;

	park_with_long_sends(node, &send, 1);
	if (send) {
		WAIT(send);
		return;
	}
	RUN(node, OP_TRECV, .flags = FI_PEEK | FI_DISCARD);
	test_close(&node->ep->fid);
}

CACHE(a_receive_does_not_outlive_its_removed_source, 2)
{
	struct node *node = START(.caps = ALL_CAPS);
	struct op *directed = NULL;

	if (job_rank == 0)
		directed = POST(node, OP_TRECV, .peer = 1, .directed = true,
				.tag = 2);
	flush_messages(node);
	park_by_removal(node);
	if (directed)
		EQUAL(op_status(directed), FI_ECANCELED);
}

static void die_while_parked(int victim)
{
	struct op *send = NULL;
	struct node *node;

	setenv("FI_WEFT_TIMEOUT", "1s", 1);
	node = START(.caps = ALL_CAPS);
	park_with_long_sends(node, &send, 1);
	if (job_rank == victim)
		await_death(node);
	process_kill(victim);
	expect_failure(send ? send : receive_blank(node, OP_TRECV, 0, LARGE),
		       "peer");
}

CACHE(a_long_send_learns_of_a_death, 2)
{
	die_while_parked(0);
}

CACHE(so_does_its_receive, 2)
{
	die_while_parked(1);
}

CACHE(a_directed_receive_still_learns_of_a_death, 2)
{
	struct op *directed = NULL;
	struct node *node;

	setenv("FI_WEFT_TIMEOUT", "1s", 1);
	node = START(.caps = ALL_CAPS);
	if (job_rank == 1)
		directed = POST(node, OP_TRECV, .directed = true, .tag = 2);
	flush_messages(node);
	park_by_removal(node);
	if (!directed)
		await_death(node);
	process_kill(0);
	expect_failure(directed, "peer");
}

static void swap_with(struct node *node, int rank, uint64_t tag)
{
	struct op *send = send_pattern(node, OP_TSEND, rank, tag, SMALL);

	expect_pattern(receive_blank(node, OP_TRECV, tag, SMALL), tag, SMALL);
	WAIT(send);
}

static void answer(struct node *node, uint64_t tag)
{
	expect_pattern(receive_blank(node, OP_TRECV, tag, SMALL), tag, SMALL);
	WAIT(send_pattern(node, OP_TSEND, 0, tag, SMALL));
}

/* Rank 1 is the oldest, and is used throughout. */
CACHE(least_recently_used_goes_first, 10)
{
	struct node *node = START(.caps = ALL_CAPS);
	int connected = 0;

	for (int rank = 2; job_rank == 1 && rank <= job_size; rank++)
		answer(node, rank);
	if (job_rank > 1)
		answer(node, 0);
	if (job_rank == 0) {
		swap_with(node, 1, 2);
		/* Room for four more, so that a peer which is slow to let go
		 * has others asked before rank 1.  UCX has a socket of its own
		 * for each. */
		leave_descriptors(RESERVE + (transport_is("ucx") ? 8 : 4));
	}
	for (int rank = 2; job_rank == 0 && rank < job_size; rank++) {
		swap_with(node, rank, 0);
		CHECK(is_connected(node, 1));
		swap_with(node, 1, rank + 1);
	}
	for (int rank = 1; job_rank == 0 && rank < job_size; rank++)
		connected += is_connected(node, rank);
	if (job_rank == 0)
		CHECK(!is_connected(node, 2) && connected <= 6);
	job_barrier();
}

/* Checked traffic of every kind between all, in an order that keeps each
 * connection closing and opening. */
static void mingle(const struct scene *scene)
{
	struct node *node = scene->node;
	struct op *ops[3 * JOB_MAX] = {0};

	for (uint64_t round = 0; round < ROUNDS; round++) {
		size_t size = round % 4 ? MEDIUM : LARGE, count = 0;

		for (int rank = 0; rank < job_size; rank++)
			ops[count++] = POST(node, OP_TRECV, .peer = rank,
					    .directed = round % 2,
					    .tag = round * JOB_MAX + rank,
					    .buf = buffer_new(size + GUARD),
					    .len = size);
		for (int step = 0; step < job_size; step++) {
			int rank = (job_rank + step) % job_size;

			ops[count++] =
				send_pattern(node, OP_TSEND, rank,
					     round * JOB_MAX + job_rank, size);
			ops[count++] =
				POST(node, OP_ATOMIC, .peer = rank,
				     .region = scene->region,
				     .datatype = FI_UINT64, .atomic = FI_SUM,
				     .buf = buffer_of_word(1), .len = 8);
		}
		for (size_t i = 0; i < count; i++)
			WAIT(ops[i]);
		for (int rank = 0; rank < job_size; rank++)
			expect_pattern(ops[rank], round * JOB_MAX + rank, size);
	}
	job_barrier();
	EQUAL(buffer_word(scene->region->data), ROUNDS * job_size);
}

CACHE(all_are_short_at_once, 8)
{
	struct scene scene = scene_start();

	route_to(scene.node, job_rank);
	leave_descriptors(RESERVE + 3);
	job_barrier();
	mingle(&scene);
}

/* As a device would that has no more queue pairs. */
CACHE(a_transport_has_room_for_few, 8)
{
	struct scene scene;

	if (job_rank == 0) {
		tap_transport(tap_send_or_fail);
		tap_limit_connections(3);
	}
	scene = scene_start();
	mingle(&scene);
	CHECK(job_rank || tap_refusals() > ROUNDS);
}

CACHE(a_post_waits_for_a_descriptor, 2)
{
	struct node *node = START(.caps = ALL_CAPS);

	for (int dialler = 0; dialler < 2; dialler++) {
		struct op *op;

		if (job_rank == 0)
			leave_descriptors(0);
		job_barrier();
		op = job_rank == dialler
			     ? send_pattern(node, OP_TSEND, OTHER, 1, LARGE)
			     : receive_blank(node, OP_TRECV, 1, LARGE);
		node_linger(node, 0.3);
		op_collect(node);
		CHECK(!op->done);
		job_barrier();
		if (job_rank == 0)
			free_descriptors(2 * RESERVE);
		WAIT(op);
		park_by_removal(node);
	}
}

/* The second endpoint needs what the first one's idle connections hold. */
CACHE(endpoints_share_the_limit, 9)
{
	struct node *first = START(.caps = ALL_CAPS);
	struct node *second = START(.caps = ALL_CAPS);

	if (job_rank)
		answer(first, 1);
	for (int rank = 1; !job_rank && rank < job_size; rank++)
		swap_with(first, rank, 1);
	if (job_rank == 0) {
		leave_descriptors(0);
		swap_with(second, 1, 2);
	} else if (job_rank == 1) {
		answer(second, 2);
	}
	job_barrier();
}
