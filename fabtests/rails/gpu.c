/* GPUDirect RDMA over rails, with stand-ins for the driver and for the NIC's
 * access to the GPU: run with --transport verbs --memory cuda. */
#include <dlfcn.h>

#include "../memory/stand_in.h"
#include "../memory/stand_in_verbs.h"
#include "rig.h"

enum {
	/* Enough for the region's key to be cached. */
	ROUNDS = 6
};

/* A message, a write and a read, all started by rank 0. */
static void move_every_way(struct node *node, const struct region *region,
			   int round, bool cut)
{
	size_t size = rig_long_size();
	void *desc = fi_mr_desc(region->mr);
	struct op *write;

	rig_send(node, 0, size);
	if (job_rank == 0) {
		buffer_fill(region->data, size, round);
		write = POST(node, OP_WRITE, .peer = 1, .region = region,
			     .buf = region->data, .len = size, .desc = desc,
			     .flags = FI_DELIVERY_COMPLETE);
		if (cut)
			rig_cut(0);
		WAIT(write);
		buffer_clear(region->data, size);
		RUN(node, OP_READ, .peer = 1, .region = region,
		    .buf = region->data, .len = size, .desc = desc);
	}
	job_barrier();
	buffer_check(region->data, size, round);
	job_barrier();
}

RAIL_CASE(gpu, keeps_to_one_rail_and_survives_its_loss)
{
	const struct stand_in *driver = SYMBOL(stand_in);
	struct region *region;
	struct node *node;
	uint64_t before;
	size_t staged;

	if (test_options.device != &device_cuda || !driver)
		test_skip("it needs --memory cuda, on the stand-in");
	nic.has_dmabuf = true;
	rig_enter();
	node = rig_start();
	region = region_start(node, rig_long_size());
	staged = driver->host_bytes;
	before = rig_wire_bytes(1);
	for (int round = 0; round < ROUNDS - 2; round++)
		move_every_way(node, region, round, false);
	CHECK(rig_wire_bytes(1) - before < 16 * KIB);
	job_barrier();
	move_every_way(node, region, ROUNDS - 2, true);
	move_every_way(node, region, ROUNDS - 1, false);
	CHECK(rig_wire_bytes(1) - before > 4 * rig_long_size());
	EQUAL(driver->host_bytes, staged);
	finish(node);
	EQUAL(stats_total("failovers"), 1);
}
