/* Losing rails in the middle of traffic.  Frames begin on network 0. */
#include <stdio.h>
#include <stdlib.h>

#include "rig.h"

enum {
	WINDOW = 4,
	ROUNDS = 4,
	FAULTY_ROUND = 1,
	BURST = 64,
};

typedef void fault_t(int network);

static struct node *begin(void)
{
	rig_enter();
	setenv("FI_LOG_LEVEL", "warn", 1);
	log_capture();
	return rig_start();
}

/* One failover, which the log has once, with the NIC's name. */
static void end(struct node *node, int network)
{
	const char *log, *found;
	char line[64];

	rig_expect_only(node, !network);
	snprintf(line, sizeof(line), "the rail on %s%d",
		 rig_is_tcp() ? "rail" : "rxe",
		 rig_is_tcp() ? network : 2 * network + job_rank);
	log = log_take();
	test_note("the log has: %s", log);
	found = strstr(log, line);
	CHECK(found && !strstr(found + 1, "the rail on"));
	finish(node);
	EQUAL(stats_total("failovers"), 1);
}

static struct op *post_long(struct node *node, enum op_kind kind, char *bytes,
			    const struct region *region, int slot)
{
	size_t size = rig_long_size();

	if (kind == OP_TSEND)
		return POST(node, job_rank ? OP_TRECV : OP_TSEND, .peer = 1,
			    .tag = slot, .buf = bytes, .len = size);
	return job_rank ? NULL
			: POST(node, kind, .peer = 1, .buf = bytes, .len = size,
			       .region = region, .offset = slot * size,
			       .flags = FI_DELIVERY_COMPLETE);
}

/* Every round has new bytes, so a piece that landed late would show. */
static void long_transfers(enum op_kind kind, fault_t *fault, int network)
{
	struct node *node = begin();
	size_t size = rig_long_size();
	struct region *region = region_start(node, WINDOW * size);
	bool source = (job_rank == 0) == (kind != OP_READ);

	for (int round = 0; round < ROUNDS; round++) {
		struct op *ops[WINDOW];

		for (int i = 0; source && i < WINDOW; i++)
			buffer_fill(region->data + i * size, size,
				    round * WINDOW + i);
		job_barrier();
		for (int i = 0; i < WINDOW; i++)
			ops[i] = post_long(node, kind, region->data + i * size,
					   region, i);
		if (round == FAULTY_ROUND && job_rank == 0)
			fault(network);
		for (int i = 0; i < WINDOW && ops[i]; i++)
			WAIT(ops[i]);
		job_barrier();
		for (int i = 0; i < WINDOW; i++)
			buffer_check(region->data + i * size, size,
				     round * WINDOW + i);
	}
	end(node, network);
}

/* Both ways at once. */
static void numbered_messages(fault_t *fault, int network)
{
	struct node *node = begin();
	uint64_t number = 0;

	for (int round = 0; round < 2 * ROUNDS; round++) {
		struct op *sends[BURST];
		char *word = buffer_new(sizeof(number));

		for (int i = 0; i < BURST; i++) {
			sends[i] = POST(node, OP_TSEND, .peer = !job_rank,
					.buf = buffer_of_word(number + i),
					.len = sizeof(number));
			if (round == FAULTY_ROUND && i == BURST / 2 &&
			    !job_rank)
				fault(network);
		}
		for (int i = 0; i < BURST; i++) {
			RUN(node, OP_TRECV, .buf = word, .len = sizeof(number));
			EQUAL(buffer_word(word), number++);
		}
		for (int i = 0; i < BURST; i++)
			WAIT(sends[i]);
	}
	/* A rail that was idle is missed only now. */
	rig_send(node, 0, rig_long_size());
	end(node, network);
}

/* Each write is announced once, and only when it is whole. */
static void writes_with_data(fault_t *fault, int network, size_t size)
{
	struct node *node = begin();
	struct region *region = region_start(node, WINDOW * size);

	for (int round = 0; round < ROUNDS; round++) {
		struct op *ops[WINDOW];
		unsigned int seen = 0;

		for (int i = 0; job_rank == 0 && i < WINDOW; i++)
			ops[i] = POST(
				node, OP_WRITE, .form = FORM_DATA, .peer = 1,
				.data = round * WINDOW + i,
				.buf = buffer_filled(size, round * WINDOW + i),
				.len = size, .region = region,
				.offset = i * size);
		if (round == FAULTY_ROUND && job_rank == 0)
			fault(network);
		for (int i = 0; job_rank == 0 && i < WINDOW; i++)
			WAIT(ops[i]);
		for (int i = 0; job_rank == 1 && i < WINDOW; i++) {
			uint64_t data =
				completion_next(node, node->rx).entry.data;

			EQUAL(data / WINDOW, round);
			buffer_check(region->data + data % WINDOW * size, size,
				     data);
			seen |= 1U << data % WINDOW;
		}
		CHECK(job_rank == 0 || seen == (1U << WINDOW) - 1);
		job_barrier();
	}
	/* A rail that was idle is missed only now. */
	rig_send(node, 0, rig_long_size());
	end(node, network);
}

#define BOTH_RAILS(title, ...)                                                 \
	RAIL_CASE(first_lost, title)                                           \
	{                                                                      \
		const int network = 0;                                         \
		__VA_ARGS__;                                                   \
	}                                                                      \
	RAIL_CASE(second_lost, title)                                          \
	{                                                                      \
		const int network = 1;                                         \
		__VA_ARGS__;                                                   \
	}

BOTH_RAILS(sends, long_transfers(OP_TSEND, rig_cut, network))
BOTH_RAILS(writes, long_transfers(OP_WRITE, rig_cut, network))
BOTH_RAILS(reads, long_transfers(OP_READ, rig_cut, network))
BOTH_RAILS(messages, numbered_messages(rig_cut, network))
BOTH_RAILS(cq_data, writes_with_data(rig_cut, network, rig_long_size() / 2))
BOTH_RAILS(silently, long_transfers(OP_WRITE, rig_jam, network))

/* These are writes with immediate. */
RAIL_CASE(rdma, short_writes_with_data_lose_their_rail)
{
	writes_with_data(rig_cut, 0, 16 * KIB);
}
