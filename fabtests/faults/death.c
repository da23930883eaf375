/* A peer is killed.  The survivor hears of it, and the bystander goes on. */
#include <fcntl.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mount.h>
#include <unistd.h>

#include "scene.h"

#define DEATH(title) TEST(death, title, 3, .weft_only = true, .fatal = true)

enum {
	LAST_WORDS = 100
};

static void others_go_on(const struct scene *scene)
{
	scene_exercise(scene, SURVIVOR + BYSTANDER - job_rank);
}

static struct scene acquainted(void)
{
	struct scene scene = scene_start();

	if (job_rank != BYSTANDER)
		scene_exercise(&scene, OTHER);
	job_barrier();
	return scene;
}

static void kill_with_work_waiting(const struct scene *scene, bool rkey_cached)
{
	struct op *wildcard;
	struct work work;

	if (job_rank == VICTIM)
		await_death(scene->node);
	if (job_rank == SURVIVOR) {
		wildcard = receive_blank(scene->node, OP_TRECV, 1, SMALL);
		process_stop(VICTIM);
		work = work_post(scene, VICTIM);
		node_linger(scene->node, SETTLE);
		process_kill(VICTIM);
		work_fails(&work, PROMPTLY, rkey_cached);
		job_barrier();
		expect_pattern(wildcard, 1, SMALL);
	} else {
		job_barrier();
		WAIT(send_pattern(scene->node, OP_TSEND, SURVIVOR, 1, SMALL));
	}
	others_go_on(scene);
}

DEATH(before_answering)
{
	struct scene scene = scene_start();

	kill_with_work_waiting(&scene, false);
}

DEATH(with_work_waiting)
{
	struct scene scene = acquainted();

	kill_with_work_waiting(&scene, true);
}

DEATH(before_first_contact)
{
	struct scene scene = scene_start();

	if (job_rank == VICTIM)
		await_death(scene.node);
	if (job_rank == SURVIVOR) {
		struct work work;

		process_kill(VICTIM);
		work = work_post(&scene, VICTIM);
		work_fails(&work, PROMPTLY, false);
	}
	others_go_on(&scene);
}

static struct op *receive_from_victim(struct node *node, uint64_t tag,
				      size_t size)
{
	return POST(node, OP_TRECV, .peer = VICTIM, .directed = true,
		    .tag = tag, .buf = buffer_new(size), .len = size);
}

/* Nothing but a receive ties the two, and the survivor is asleep. */
DEATH(wakes_a_receiver)
{
	struct node *node = START(.caps = ALL_CAPS, .wait = FI_WAIT_UNSPEC,
				  .counted = FI_RECV);
	struct op *op = job_rank ? NULL : receive_from_victim(node, 1, SMALL);
	struct fi_cq_tagged_entry entry;

	job_barrier();
	if (job_rank == VICTIM)
		await_death(node);
	if (job_rank == BYSTANDER) {
		test_sleep(5 * SETTLE);
		process_kill(VICTIM);
	} else {
		RETURNS(fi_cq_sread(node->rx, &entry, 1, NULL, 10000),
			-FI_EAVAIL);
		expect_failure(op, "peer");
		EQUAL(fi_cntr_readerr(node_counter(node, FI_RECV)), 1);
		EQUAL(fi_cntr_read(node_counter(node, FI_RECV)), 0);
	}
}

/* The victim is killed where it stopped. */
static void in_handshake(int dialler, int cm_msg)
{
	struct scene scene = scene_start();
	struct work work = work_halt_handshake(&scene, dialler, cm_msg);

	if (job_rank == VICTIM)
		await_death(scene.node);
	if (job_rank == SURVIVOR) {
		process_await_stop(VICTIM);
		node_linger(scene.node, SETTLE);
		if (dialler == VICTIM)
			work = work_post(&scene, VICTIM);
		process_kill(VICTIM);
		work_fails(&work, PROMPTLY, false);
	}
	others_go_on(&scene);
}

DEATH(after_its_hello)
{
	in_handshake(VICTIM, 1);
}

DEATH(after_its_offer)
{
	in_handshake(VICTIM, 2);
}

DEATH(after_its_welcome)
{
	in_handshake(SURVIVOR, 1);
}

DEATH(after_its_answer)
{
	in_handshake(SURVIVOR, 2);
}

/* A server that has been heard from is not waited for to come up. */
TEST(death, of_a_server_in_the_handshake, 2, .weft_only = true, .fatal = true)
{
	const char *service = reserve_service();
	struct node *node =
		job_rank == VICTIM ? OPEN(.caps = ALL_CAPS, .host = "127.0.0.1",
					  .service = service)
				   : OPEN(.caps = ALL_CAPS);
	struct op *op;
	double start;

	if (job_rank == VICTIM)
		process_trap_cm_msg(1, SIGSTOP);
	job_barrier();
	if (job_rank == VICTIM)
		await_death(node);
	insert_service(node, VICTIM, service);
	op = send_pattern(node, OP_TSEND, VICTIM, 1, LARGE);
	process_await_stop(VICTIM);
	process_kill(VICTIM);
	start = test_seconds();
	expect_failure(op, service);
	CHECK(test_seconds() < start + PROMPTLY);
}

/* Repeats a long transfer until it fails.  Each that succeeds must be whole. */
static void stream(struct node *node, enum op_kind kind, struct region *region)
{
	bool incoming = kind == OP_TRECV || kind == OP_READ;
	char *buffer = buffer_filled(region->size, 1);

	/* The sender may die after an offer that has no receive yet. */
	node->expects_loss = kind == OP_TRECV;
	for (int round = 0;; round++) {
		struct op *op;

		if (incoming)
			buffer_clear(buffer, region->size);
		if (round == 1)
			job_barrier();
		op = POST(node, kind, .peer = OTHER, .directed = true,
			  .region = region, .buf = buffer, .len = region->size);
		if (op_status(op)) {
			CHECK(round);
			break;
		}
		if (incoming)
			buffer_check(buffer, region->size, 1);
	}
	/* The buffer is the application's again. */
	buffer_clear(buffer, region->size);
	node_linger(node, SETTLE);
	buffer_check_blank(buffer, region->size);
	CHECK(node->lost_receives <= 1);
	EQUAL(node->lost_sends, 0);
}

static void mid_copy(enum op_kind survivor, enum op_kind victim)
{
	const size_t size = 16 * MIB;
	struct scene scene = scene_start();
	struct region *region =
		region_register(scene.node, buffer_filled(size, 1), size,
				FI_REMOTE_READ | FI_REMOTE_WRITE);
	uint64_t seed = test_options.seed + survivor;

	region_share(region);
	if (job_rank == BYSTANDER) {
		job_barrier();
		test_sleep(test_random(&seed, 4000) * 1e-6);
		process_kill(VICTIM);
	} else {
		stream(scene.node, job_rank == VICTIM ? victim : survivor,
		       region);
	}
	test_close(&region->mr->fid);
	others_go_on(&scene);
}

DEATH(while_sending)
{
	mid_copy(OP_TRECV, OP_TSEND);
}

DEATH(while_receiving)
{
	mid_copy(OP_TSEND, OP_TRECV);
}

DEATH(while_writing_and_being_read)
{
	mid_copy(OP_READ, OP_WRITE);
}

DEATH(while_reading_and_being_written)
{
	mid_copy(OP_WRITE, OP_READ);
}

DEATH(holding_an_rkey)
{
	struct scene scene = acquainted();
	double start;

	if (job_rank == VICTIM)
		await_death(scene.node);
	if (job_rank == SURVIVOR)
		process_stop(VICTIM);
	job_excuse(VICTIM);
	job_barrier();
	start = test_seconds();
	if (job_rank == BYSTANDER) {
		test_sleep(SETTLE);
		process_kill(VICTIM);
	}
	test_close(&scene.region->mr->fid);
	CHECK(test_seconds() < start + PROMPTLY);
	scene = scene_around(scene.node);
	others_go_on(&scene);
}

/* The survivor is stopped until then, so all its answers go to the dead.  A
 * socket refuses only the second of those, so a read comes first. */
static void leave_unanswered(enum op_kind kind)
{
	struct scene scene = acquainted();

	if (job_rank == VICTIM) {
		process_stop(SURVIVOR);
		for (int i = 0; i < 12; i++)
			POST(scene.node, i ? kind : OP_READ, .peer = SURVIVOR,
			     .region = scene.region, .offset = SLICE + KIB,
			     .buf = buffer_new(8), .len = 8,
			     .datatype = FI_UINT64, .atomic = FI_SUM,
			     .result = buffer_new(8));
		node_linger(scene.node, SETTLE);
		OK(raise(SIGSTOP));
	}
	if (job_rank == BYSTANDER) {
		process_await_stop(VICTIM);
		process_kill(VICTIM);
		process_resume(SURVIVOR);
	}
	job_barrier();
	others_go_on(&scene);
}

DEATH(with_reads_unanswered)
{
	leave_unanswered(OP_READ);
}

DEATH(with_writes_unanswered)
{
	leave_unanswered(OP_WRITE);
}

DEATH(with_atomics_unanswered)
{
	leave_unanswered(OP_FETCH);
}

static size_t length_of_word(int index)
{
	return index % 10 ? SMALL : MEDIUM;
}

/* Its sends have completed, and it dies before the survivor has looked. */
DEATH(last_words_arrive)
{
	struct scene scene = acquainted();
	struct node *node = scene.node;

	if (job_rank == VICTIM) {
		for (int i = 0; i < LAST_WORDS; i++)
			WAIT(send_pattern(node, OP_TSEND, SURVIVOR, i,
					  length_of_word(i)));
		send_pattern(node, OP_TSEND, SURVIVOR, LAST_WORDS, 8 * MIB);
		process_kill(VICTIM);
	}
	job_barrier();
	if (job_rank == SURVIVOR) {
		node->expects_loss = true;
		expect_failure(receive_from_victim(node, LAST_WORDS + 1, SMALL),
			       "");
		for (int i = 0; i < LAST_WORDS; i++)
			expect_pattern(
				i % 2 ? receive_from_victim(node, i, MEDIUM)
				      : receive_blank(node, OP_TRECV, i,
						      MEDIUM),
				i, length_of_word(i));
		/* This one was only announced.  So is its loss. */
		expect_failure(receive_from_victim(node, LAST_WORDS, 8 * MIB),
			       "");
		CHECK(node->lost_receives <= 1);
	}
	others_go_on(&scene);
}

/* The bystander takes the victim's name, and the next post finds it. */
DEATH(and_restart_at_the_same_name)
{
	const char *service = reserve_service();
	const struct node_config named = {
		.caps = ALL_CAPS, .host = "127.0.0.1", .service = service};
	struct node *node;

	if (job_rank != SURVIVOR) {
		if (job_rank == BYSTANDER)
			job_barrier();
		node = node_open(&named);
		if (job_rank == BYSTANDER)
			job_barrier();
		expect_pattern(receive_blank(node, OP_TRECV, job_rank, LARGE),
			       job_rank, LARGE);
		if (job_rank == VICTIM)
			await_death(node);
		return;
	}
	node = OPEN(.caps = ALL_CAPS);
	insert_service(node, VICTIM, service);
	WAIT(send_pattern(node, OP_TSEND, VICTIM, VICTIM, LARGE));
	process_kill(VICTIM);
	expect_failure(receive_from_victim(node, 1, SMALL), service);
	job_barrier();
	job_barrier();
	WAIT(send_pattern(node, OP_TSEND, VICTIM, BYSTANDER, LARGE));
}

static void enter_namespace(const char *kind)
{
	char path[64];
	int fd;

	snprintf(path, sizeof(path), "/proc/%d/ns/%s", job_pid(0), kind);
	fd = open(path, O_RDONLY | O_CLOEXEC);
	OK(setns(fd, 0));
	close(fd);
}

static void check_nothing_left(void)
{
	EQUAL(count_paths("/dev/shm/*"), 0);
	EQUAL(count_paths("/dev/shm/.??*"), 0);
	process_shell("test $(wc -l </proc/sysvipc/shm) = 1");
}

/* Ranks 2 and 3 are a run that is killed, and ranks 0 and 1 the next. */
TEST(death, of_everything_leaves_nothing, 4, .weft_only = true, .fatal = true)
{
	const char *service = reserve_service();
	struct node *node;

	if (job_rank == 0) {
		process_unshare(CLONE_NEWNS | CLONE_NEWIPC);
		OK(mount("none", "/dev/shm", "tmpfs", 0, NULL));
	}
	job_barrier();
	enter_namespace("ipc");
	enter_namespace("mnt");
	/* Temporary files and those in the current folder show there too. */
	setenv("TMPDIR", "/dev/shm", 1);
	OK(chdir("/dev/shm"));
	if (job_rank < 2)
		job_barrier();
	if (job_rank == 0) {
		process_kill(2);
		process_kill(3);
		check_nothing_left();
	}
	if (job_rank < 2)
		job_barrier();
	if (job_rank % 2) {
		node = OPEN(.caps = ALL_CAPS, .host = "127.0.0.1",
			    .service = service);
		expect_pattern(receive_blank(node, OP_TRECV, 1, LARGE), 1,
			       LARGE);
	} else {
		node = OPEN(.caps = ALL_CAPS);
		insert_service(node, 1, service);
		WAIT(send_pattern(node, OP_TSEND, 1, 1, LARGE));
	}
	if (job_rank >= 2) {
		job_barrier();
		await_death(node);
	}
}

/* The short message must not pass for the long one, whose data died. */
TEST(death, leaves_no_silent_gap, 2, .weft_only = true, .fatal = true)
{
	struct scene scene = scene_start();
	struct node *node = scene.node;

	scene_exercise(&scene, OTHER);
	if (job_rank == VICTIM) {
		send_pattern(node, OP_TSEND, SURVIVOR, 1, LARGE);
		WAIT(send_pattern(node, OP_TSEND, SURVIVOR, 1, SMALL));
		WAIT(send_pattern(node, OP_TSEND, SURVIVOR, 2, SMALL));
	} else {
		expect_pattern(receive_blank(node, OP_TRECV, 2, SMALL), 2,
			       SMALL);
	}
	job_barrier();
	if (job_rank == VICTIM)
		await_death(node);
	process_kill(VICTIM);
	CHECK(op_status(POST(node, OP_TRECV, .peer = VICTIM, .directed = true,
			     .tag = 3)));
	CHECK(op_status(receive_blank(node, OP_TRECV, 1, LARGE)));
	expect_pattern(receive_blank(node, OP_TRECV, 1, LARGE), 1, SMALL);
}
