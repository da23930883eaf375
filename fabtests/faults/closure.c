/* Nothing lands in a region after it has been closed, and no dropped peer reads
 * what was not meant for it. */
#include <stdlib.h>
#include <sys/mman.h>

#include "../conformance/extension.h"
#include "scene.h"
#include "tap.h"

#define CLOSURE(title) TEST(closure, title, 2, .weft_only = true, .fatal = true)

#define SIZE (16 * KIB)

static char *trap;

static void stop_here(int number)
{
	raise(SIGSTOP);
	/* NOLINTNEXTLINE(bugprone-signal-handler): it is a bare system call. */
	mprotect(trap, SIZE, PROT_READ);
}

static struct op *write_from(struct node *node, struct region *region,
			     char *from)
{
	return POST(node, OP_WRITE, .flags = FI_DELIVERY_COMPLETE,
		    .peer = SURVIVOR, .region = region, .buf = from,
		    .len = SIZE);
}

/* The copy into the mapped region stops at its first read of the source. */
static void stop_in_a_write(struct node *node, struct region *region)
{
	trap = mmap(NULL, SIZE, PROT_READ | PROT_WRITE,
		    MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	CHECK(trap != MAP_FAILED);
	buffer_fill(trap, SIZE, 1);
	for (int i = 0; i < 4; i++)
		WAIT(write_from(node, region, trap));
	CHECK(counts_to(node, SURVIVOR).native_writes.operations);
	OK(sigaction(SIGSEGV, &(struct sigaction){.sa_handler = stop_here},
		     NULL));
	OK(mprotect(trap, SIZE, PROT_NONE));
	op_status(write_from(node, region, trap));
}

static void outlast_a_writer(void (*drop)(struct node *node))
{
	struct region *region;
	struct node *node;
	void *memory;

	if (!transport_is("shm"))
		test_skip("only shm maps regions");
	setenv("FI_WEFT_TIMEOUT", "200ms", 1);
	tap_transport(tap_send_or_fail);
	node = START(.caps = ALL_CAPS);
	node->expects_loss = true;
	OK(domain_ops(node)->alloc(node->domain, SIZE, &memory));
	region = region_register(node, memory, SIZE, REMOTE_ACCESS);
	region_share(region);
	if (job_rank == VICTIM) {
		stop_in_a_write(node, region);
	} else {
		process_await_stop(VICTIM);
		drop(node);
		test_close(&region->mr->fid);
		buffer_clear(memory, SIZE);
		process_resume(VICTIM);
	}
	job_barrier();
	buffer_check_blank(memory, SIZE);
}

static void keep_the_peer(struct node *node)
{
}

static void close_the_endpoint(struct node *node)
{
	test_close(&node->ep->fid);
}

/* The send breaks the connection, and may then wait for a new one. */
static void drop_the_peer(struct node *node)
{
	struct op *send, *receive = POST(node, OP_TRECV, .peer = VICTIM,
					 .directed = true);

	tap_fail_after(0);
	send = POST(node, OP_TSEND, .peer = VICTIM);
	expect_failure(receive, "");
	op_cancel(send);
	CHECK(op_status(send));
}

CLOSURE(with_a_writer_stopped_midway)
{
	outlast_a_writer(keep_the_peer);
}

CLOSURE(after_the_endpoint)
{
	outlast_a_writer(close_the_endpoint);
}

CLOSURE(after_dropping_the_writer)
{
	outlast_a_writer(drop_the_peer);
}

/* Were it waited for, the case would run out of time.  It is not dropped. */
CLOSURE(is_not_delayed_by_an_idle_peer)
{
	struct scene scene;

	if (transport_is("verbs") || transport_is("mpi"))
		test_skip("a device's key is taken back by asking");
	setenv("FI_WEFT_TIMEOUT", "3600s", 1);
	scene = scene_start();
	scene_exercise(&scene, OTHER);
	job_barrier();
	if (job_rank == SURVIVOR) {
		process_stop(VICTIM);
		test_close(&scene.region->mr->fid);
		process_resume(VICTIM);
	}
	scene = scene_around(scene.node);
	scene_exercise(&scene, OTHER);
}

/* The survivor's messages wait in its pool for the stopped victim.  It drops
 * the victim, and sends enough to the bystander to use every chunk again. */
TEST(closure, of_a_connection_across_pid_namespaces, 3, .weft_only = true,
     .fatal = true)
{
	enum {
		KEPT = 8,
		MORE = 2000
	};
	struct node *node;

	if (!transport_is("shm"))
		test_skip("only shm has a pool");
	if (job_rank == SURVIVOR)
		process_leave_pid_namespace();
	tap_transport(tap_send_or_fail);
	node = START(.caps = ALL_CAPS);
	node->expects_loss = true;
	pass_message(node, 1, SMALL);
	job_barrier();
	job_excuse(VICTIM);
	if (job_rank == BYSTANDER)
		process_stop(VICTIM);
	if (job_rank != VICTIM)
		job_barrier();
	for (int i = 0; job_rank == SURVIVOR && i < KEPT; i++)
		WAIT(send_pattern(node, OP_TSEND, VICTIM, i, MEDIUM));
	for (int i = 0; job_rank == VICTIM && i < KEPT; i++)
		expect_pattern(receive_blank(node, OP_TRECV, i, MEDIUM), i,
			       MEDIUM);
	if (job_rank == SURVIVOR) {
		drop_the_peer(node);
		node_linger(node, 2.5);
	}
	for (int i = KEPT; job_rank == SURVIVOR && i < MORE; i++)
		WAIT(send_pattern(node, OP_TSEND, BYSTANDER, i, MEDIUM));
	for (int i = KEPT; job_rank == BYSTANDER && i < MORE; i++)
		expect_pattern(receive_blank(node, OP_TRECV, i, MEDIUM), i,
			       MEDIUM);
	if (job_rank == BYSTANDER)
		process_resume(VICTIM);
}

static void flush_or_remove(int index, void *argument)
{
	struct node *node = argument;

	if (index) {
		test_sleep(5 * SETTLE);
		OK(fi_av_remove(node->av, &node->peer[VICTIM], 1, 0));
		process_kill(VICTIM);
	} else {
		CHECK(ep_ops(node)->flush(node->ep, node->peer[VICTIM]) < 0);
	}
}

CLOSURE(of_a_peer_that_is_being_flushed)
{
	struct scene scene = scene_around(
		START(.caps = ALL_CAPS, .threading = FI_THREAD_SAFE));

	scene.node->expects_loss = true;
	flush_messages(scene.node);
	if (job_rank == SURVIVOR) {
		process_stop(VICTIM);
		POST(scene.node, OP_WRITE, FORM_INJECT, .peer = VICTIM,
		     .region = scene.region, .buf = buffer_of_word(7),
		     .len = 8);
		test_threads(2, flush_or_remove, scene.node);
	} else {
		await_death(scene.node);
	}
}
