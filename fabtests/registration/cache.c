/* The cache's bounds, and what happens without it.  For the `pinning`
 * transport, whose counts hold nothing else. */
#include <glob.h>
#include <linux/filter.h>
#include <linux/mman.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include <weft/fi_ext_weft.h>

#include "../faults/process.h"
#include "common.h"

static void reset_counts(void)
{
	EQUAL(pins.bytes, 0);
	memset(&pins, 0, sizeof(pins));
}

TEST(cache, is_bounded_in_bytes, 2)
{
	char *buffers = map(32 * LONG);
	struct node *node;

	reset_counts();
	node = start_with_cache(" 1 MiB");
	for (size_t i = 0; i < 32; i++) {
		pass(node, buffers + i * LONG, LONG, NULL);
		pass(node, buffers, LONG, NULL);
	}
	EQUAL(pins.peak, MIB);
	/* The one in steady use was never the one to go. */
	EQUAL(pins.calls, 32);
	EQUAL(pins.relaxed, 32);
	unmap(buffers, 32 * LONG);
}

TEST(cache, makes_room_when_the_device_has_none, 2)
{
	char *buffers = map(8 * LONG);
	struct node *node;

	reset_counts();
	pins.limit = 3 * LONG;
	node = start();
	for (size_t i = 0; i < 8; i++)
		pass(node, buffers + i * LONG, LONG, NULL);
	EQUAL(pins.bare, 0);
	check_zero_copy(node, 8 * LONG);
	pins.limit = 0;
	unmap(buffers, 8 * LONG);
}

TEST(cache, overlapping_buffers_settle, 2)
{
	char *buffer = map(64 * LONG);
	struct node *node;

	reset_counts();
	node = start();
	for (size_t i = 0; i < 20; i++)
		pass(node, buffer + i % 2 * 100, LONG, NULL);
	EQUAL(pins.calls, 2);
	/* A window that slides does not take the whole array with it. */
	for (size_t i = 0; i < 63; i++)
		pass(node, buffer + i * LONG, 2 * LONG, NULL);
	CHECK(pins.bytes <= 64 * LONG && pins.calls <= 2 + 63);
	unmap(buffer, 64 * LONG);
}

TEST(cache, pins_no_more_of_a_receive_than_its_message, 2)
{
	const size_t room = 8 * LONG;
	char *buffer = map(room);
	struct node *node;

	reset_counts();
	node = start();
	if (job_rank == 0)
		buffer_fill(buffer, LONG, 0);
	RUN(node, job_rank == 0 ? OP_SEND : OP_RECV, .peer = !job_rank,
	    .buf = buffer, .len = job_rank == 0 ? LONG : room);
	buffer_check(buffer, LONG, 0);
	EQUAL(pins.peak, LONG);
	unmap(buffer, room);
}

/* The kernel watches these only in whole huge pages.  None is touched, so the
 * host need not have any. */
TEST(cache, watches_every_buffer_in_huge_pages, 2)
{
	const size_t size = 2 * MIB;
	const int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
	char *huge = mmap(NULL, size, PROT_READ | PROT_WRITE,
			  flags | MAP_HUGETLB | MAP_HUGE_2MB, -1, 0);
	struct region *second;
	struct node *node;

	if (huge == MAP_FAILED)
		test_skip("the kernel has no huge pages of 2 MiB");
	reset_counts();
	node = start();
	region_register(node, huge, LONG, FI_SEND | FI_RECV);
	second = region_register(node, huge + LONG, LONG, FI_SEND | FI_RECV);
	EQUAL(pins.calls, 2);
	CHECK(mmap(huge, size, PROT_READ | PROT_WRITE, flags | MAP_FIXED, -1,
		   0) == huge);
	pass(node, huge + LONG, LONG, fi_mr_desc(second->mr));
	EQUAL(pins.calls, 3);
	munmap(huge, size);
}

/* Its root has CAP_IPC_LOCK, which lifts no limit there. */
TEST(cache, keeps_to_the_limit_in_a_user_namespace, 1)
{
	struct node *node;

	if (unshare(CLONE_NEWUSER))
		test_skip("no user namespace can be made");
	OK(setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){4 * LONG, 4 * LONG}));
	reset_counts();
	node = START(.caps = FI_MSG);
	for (int i = 0; i < 2; i++)
		region_register(node, buffer_new(LONG), LONG, FI_SEND);
	EQUAL(pins.bytes, LONG);
}

TEST(cache, lets_go_of_freed_memory_unasked, 2)
{
	char *buffer = map(LONG);

	reset_counts();
	pass(start(), buffer, LONG, NULL);
	EQUAL(pins.bytes, LONG);
	unmap(buffer, LONG);
	for (unsigned int turns = 0; pins.bytes;)
		test_pause(&turns, "the registration to end");
}

static int count_monitors(void)
{
	glob_t threads;
	int count = 0;

	OK(glob("/proc/self/task/*/comm", 0, NULL, &threads));
	for (size_t i = 0; i < threads.gl_pathc; i++) {
		FILE *file = fopen(threads.gl_pathv[i], "r");
		char name[32];

		count += file && fgets(name, sizeof(name), file) &&
			 !strcmp(name, "weft-monitor\n");
		if (file)
			fclose(file);
	}
	globfree(&threads);
	return count;
}

TEST(cache, ends_with_its_domain, 2)
{
	char *buffer = map(LONG);
	struct node *node = start();

	EQUAL(count_monitors(), 0);
	pass(node, buffer, LONG, NULL);
	EQUAL(count_monitors(), 1);
	job_barrier();
	node_close_domain(node);
	EQUAL(pins.bytes, 0);
	for (unsigned int turns = 0; count_monitors();)
		test_pause(&turns, "the monitor to end");
	unmap(buffer, LONG);
}

/* As Docker's default profile does. */
static void forbid_userfaultfd(void)
{
	/* Fail, and do not skip, on a kernel without seccomp. */
	CHECK(prctl(PR_GET_SECCOMP) >= 0);
	process_deny(SYS_userfaultfd);
}

/* On a card with on-demand paging, ten transfers take one registration. */
static void check_one_registration(struct node *(*begin)(void), bool on_demand)
{
	char *buffer = map(LONG);
	struct node *node;

	reset_counts();
	pins.has_on_demand = true;
	node = begin();
	for (int i = 0; i < 10; i++)
		pass(node, buffer, LONG, NULL);
	EQUAL(pins.calls, 1);
	EQUAL(pins.on_demand, on_demand);
	unmap(buffer, LONG);
}

TEST(cache, pages_on_demand_without_userfaultfd, 2)
{
	forbid_userfaultfd();
	check_one_registration(start, true);
}

/* userfaultfd cannot vouch for pinned pages on a kernel with guard regions. */
TEST(cache, pages_on_demand_only_with_guard_regions, 2)
{
	check_one_registration(start_on_defaults, kernel_has_guard_regions());
}

#define MANY_PIECES (8 * MIB + 5)

TEST(pieces, without_userfaultfd, 2)
{
	char *buffer = buffer_new(MANY_PIECES);
	struct node *node;

	reset_counts();
	forbid_userfaultfd();
	node = start();
	pass(node, buffer, MANY_PIECES, NULL);
	check_zero_copy(node, MANY_PIECES);
	EQUAL(pins.calls, job_rank == 0 ? 9 : 0);
	CHECK(pins.peak <= 3 * MIB);
	EQUAL(pins.bytes, 0);
}

TEST(pieces, longer_than_the_cache, 2)
{
	char *buffer = map(MANY_PIECES);
	struct node *node;

	reset_counts();
	node = start_with_cache("4m");
	pass(node, buffer, MANY_PIECES, NULL);
	check_zero_copy(node, MANY_PIECES);
	CHECK(pins.peak <= 3 * MIB);
	unmap(buffer, MANY_PIECES);
}

TEST(pieces, frames_take_over_when_registering_fails, 2)
{
	char *buffer = buffer_new(MANY_PIECES);
	struct node *node = start_with_cache("0");

	for (size_t good = 0; good < 9; good++) {
		pins.refused_from = pins.calls + good + 1;
		pass(node, buffer, MANY_PIECES, NULL);
	}
	check_zero_copy(node, 36 * MIB);
	EQUAL(pins.bytes, 0);
}

TEST(pieces, into_a_shorter_receive, 2)
{
	const size_t room = 2 * MIB + 3;
	char *buffer = buffer_filled(MANY_PIECES, job_rank);
	struct node *node = start_with_cache("0");

	if (job_rank == 0)
		RUN(node, OP_SEND, .peer = 1, .buf = buffer,
		    .len = MANY_PIECES);
	else
		EQUAL(op_status(
			      POST(node, OP_RECV, .buf = buffer, .len = room)),
		      FI_ETRUNC);
	buffer_check(buffer, room, 0);
	check_zero_copy(node, room);
	EQUAL(pins.bytes, 0);
}

TEST(pieces, send_behind_a_full_queue_registers_once, 2)
{
	char *buffer = buffer_filled(LONG, job_rank);
	struct node *node;
	struct op *op;

	reset_counts();
	node = start_with_cache("0");
	job_barrier();
	pins.full = job_rank == 0;
	op = POST(node, job_rank == 0 ? OP_SEND : OP_RECV, .peer = !job_rank,
		  .buf = buffer, .len = LONG);
	for (int i = 0; i < 100; i++)
		node_progress(node);
	pins.full = false;
	WAIT(op);
	buffer_check(buffer, LONG, 0);
	EQUAL(pins.calls, job_rank == 0);
}

/* Weft asks for no descriptors, so a program may pass anything. */
TEST(descriptor, that_is_wrong_is_ignored, 2)
{
	struct node *node = start();
	char *buffer = buffer_new(2 * LONG);
	struct region *half =
		region_register(node, buffer, LONG, FI_SEND | FI_RECV);
	struct region *closed =
		region_register(node, buffer, 2 * LONG, FI_SEND | FI_RECV);
	void *descs[] = {fi_mr_desc(half->mr), fi_mr_desc(closed->mr), buffer,
			 buffer + 1, (void *)-1};

	test_close(&closed->mr->fid);
	for (size_t i = 0; i < COUNT_OF(descs); i++)
		pass(node, buffer, 2 * LONG, descs[i]);
	check_zero_copy(node, COUNT_OF(descs) * 2 * LONG);
}

TEST(descriptor, region_that_peers_write_keeps_strict_order, 2)
{
	struct node *node;

	reset_counts();
	node = start();
	region_register(node, buffer_new(LONG), LONG,
			FI_REMOTE_WRITE | FI_RECV);
	EQUAL(pins.relaxed, 0);
	region_register(node, buffer_new(LONG), LONG, FI_REMOTE_READ | FI_RECV);
	EQUAL(pins.relaxed, 1);
	EQUAL(pins.calls, 2);
}

TEST(visibility, costs_only_where_it_is_asked, 2)
{
	struct node *node;
	struct fi_weft_ep_ops *ops;
	struct op write = {.kind = OP_WRITE,
			   .peer = !job_rank,
			   .buf = buffer_new(8),
			   .len = 8};

	reset_counts();
	node = start();
	write.region = region_start(node, 8);
	OK(fi_open_ops(&node->ep->fid, FI_WEFT_EP_OPS, 0, (void **)&ops, NULL));
	for (int i = 0; i < 10; i++)
		WAIT(op_post(node, &write));
	EQUAL(pins.visible + pins.flushes, 0);
	OK(ops->flush(node->ep, FI_ADDR_UNSPEC));
	OK(ops->flush(node->ep, node->peer[!job_rank]));
	EQUAL(pins.flushes, 1);
	WAIT(op_post(node, &write));
	OK(ops->flush(node->ep, node->peer[!job_rank]));
	EQUAL(pins.flushes, 2);
	write.flags = FI_DELIVERY_COMPLETE;
	WAIT(op_post(node, &write));
	OK(ops->flush(node->ep, FI_ADDR_UNSPEC));
	EQUAL(pins.visible, 1);
	EQUAL(pins.flushes, 2);
	job_barrier();
}
