/* Which rails a connection gets, while none fails. */
#include <stdlib.h>

#include "rig.h"

enum {
	/* Enough for the region's key to be cached. */
	ACCESSES = 6
};

RAIL_CASE(stripe, sends)
{
	struct node *node;

	rig_enter();
	node = rig_start();
	rig_expect_both(node);
	finish(node);
	/* A lane that is held up gets only its first piece. */
	CHECK(stats_total("rail0_bytes") > rig_long_size() / 9);
	CHECK(stats_total("rail1_bytes") > rig_long_size() / 9);
	CHECK(strstr(stats_lines(), " failovers=0 rail0="));
}

static void access_region(enum op_kind kind)
{
	size_t size = rig_long_size();
	char *local = buffer_new(size);
	struct region *region;
	struct node *node;

	rig_enter();
	node = rig_start();
	region = region_start(node, size);
	for (int i = 0; i < ACCESSES; i++) {
		uint64_t before[] = {rig_wire_bytes(0), rig_wire_bytes(1)};
		char *mine = job_rank == 0 ? local : region->data;
		bool source = (job_rank == 0) == (kind == OP_WRITE);

		if (source)
			buffer_fill(mine, size, i);
		job_barrier();
		if (job_rank == 0)
			RUN(node, kind, .peer = 1, .buf = local, .len = size,
			    .region = region, .flags = FI_DELIVERY_COMPLETE);
		job_barrier();
		buffer_check(mine, size, i);
		for (int n = 0; n < 2; n++)
			CHECK(rig_wire_bytes(n) - before[n] > size / 8);
	}
}

RAIL_CASE(stripe, writes)
{
	access_region(OP_WRITE);
}

RAIL_CASE(stripe, reads)
{
	access_region(OP_READ);
}

RAIL_CASE(stripe, turned_off)
{
	struct node *node;

	rig_enter();
	setenv("FI_WEFT_RAILS", "1", 1);
	node = rig_start();
	rig_expect_only(node, 0);
	finish(node);
	CHECK(!strstr(stats_lines(), "rail0"));
}

RAIL_CASE(stripe, listed_in_opposite_orders)
{
	rig_enter();
	rig_use(job_rank ? "10" : "01");
	rig_expect_both(rig_start());
}

static void one_against_two(int lone_rank, int network)
{
	struct scene scene;

	rig_enter();
	if (job_rank == lone_rank)
		rig_use(network ? "1" : "0");
	scene = scene_around(rig_start());
	scene_exercise(&scene, !job_rank);
	/* A socket takes the first of the listener's addresses that answers. */
	rig_expect_only(scene.node, rig_is_tcp() ? 0 : network);
	finish(scene.node);
	/* Only a target with one NIC leaves atomics to it. */
	EQUAL(stats_total("native_atomics") > 0,
	      !rig_is_tcp() && job_rank != lone_rank);
	CHECK(rig_is_tcp() || stats_total("native_writes"));
}

RAIL_CASE(unequal, the_caller_has_one_nic)
{
	one_against_two(0, 1);
}

RAIL_CASE(unequal, the_listener_has_one_nic)
{
	one_against_two(1, 0);
}

static void with_a_dead_pair(int network)
{
	struct node *node;

	rig_enter();
	if (job_rank == 0)
		rig_jam(network);
	job_barrier();
	node = rig_start();
	rig_expect_only(node, !network);
	finish(node);
	EQUAL(stats_total("failovers"), 0);
}

RAIL_CASE(unequal, the_first_pair_does_not_connect)
{
	with_a_dead_pair(0);
}

RAIL_CASE(unequal, the_second_pair_does_not_connect)
{
	with_a_dead_pair(1);
}
