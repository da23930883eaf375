/* A peer is not there, cannot be reached, or is only slow. */
#include <netinet/in.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "wire.h"

#define ABSENCE(title) TEST(absence, title, 2, .weft_only = true, .fatal = true)
#define SLOW(title) TEST(slow, title, 2, .weft_only = true, .fatal = true)

#define TIMEOUT 0.2
#define TIMEOUT_TEXT "200 ms"

ABSENCE(never_existed)
{
	const char *service = reserve_service();
	struct node *node;
	double start;

	setenv("FI_WEFT_TIMEOUT", TIMEOUT_TEXT, 1);
	node = OPEN(.caps = ALL_CAPS);
	insert_service(node, 0, service);
	start = test_seconds();
	expect_failure(send_pattern(node, OP_TSEND, 0, 1, SMALL),
		       "FI_WEFT_TIMEOUT");
	CHECK(test_seconds() >= start + TIMEOUT);
	CHECK(test_seconds() < start + TIMEOUT + PROMPTLY);
}

/* However much is posted, each inject that was accepted is reported. */
ABSENCE(retrying_ends)
{
	const char *service = reserve_service();
	struct op inject = {.kind = OP_TSEND,
			    FORM_INJECT,
			    .buf = buffer_new(4096),
			    .len = 4096};
	struct node *node;
	uint64_t accepted = 0;

	setenv("FI_WEFT_TIMEOUT", TIMEOUT_TEXT, 1);
	node = OPEN(.caps = ALL_CAPS);
	node->expects_loss = true;
	insert_service(node, 0, service);
	for (; !node->lost_sends; accepted++) {
		OK(op_try(node, &inject));
		op_collect(node);
	}
	await_loss(node, &node->lost_sends, accepted);
	EQUAL(node->lost_sends, accepted);
}

ABSENCE(server_starts_late)
{
	const char *service = reserve_service();
	struct node *node;

	if (job_rank == 0) {
		node = OPEN(.caps = ALL_CAPS);
		insert_service(node, 1, service);
	} else {
		test_sleep(TIMEOUT);
		node = OPEN(.caps = ALL_CAPS, .host = "127.0.0.1",
			    .service = service);
	}
	pass_message(node, 1, LARGE);
}

/* Its first send has given up by then, and the address is not inserted again.
 */
ABSENCE(server_starts_too_late)
{
	const char *service = reserve_service();
	struct node *node = NULL;

	setenv("FI_WEFT_TIMEOUT", TIMEOUT_TEXT, 1);
	if (job_rank == 0) {
		node = OPEN(.caps = ALL_CAPS);
		insert_service(node, 1, service);
		for (int i = 0; i < 3; i++)
			expect_failure(
				send_pattern(node, OP_TSEND, 1, 9, SMALL),
				service);
	}
	job_barrier();
	if (job_rank == 1)
		node = OPEN(.caps = ALL_CAPS, .host = "127.0.0.1",
			    .service = service);
	job_barrier();
	pass_message(node, 1, LARGE);
}

/* A listener whose backlog is full: calls to it ring until it is closed. */
static int block_service(const char *service)
{
	struct sockaddr_in address = {
		.sin_family = AF_INET,
		.sin_port = htons((uint16_t)strtoul(service, NULL, 10)),
		.sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
	int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
	int filler = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);

	OK(setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)));
	OK(bind(fd, (struct sockaddr *)&address, sizeof(address)));
	OK(listen(fd, 0));
	OK(connect(filler, (struct sockaddr *)&address, sizeof(address)));
	close(filler);
	return fd;
}

/* The client has found no local socket, and TCP answers.  It is still local. */
ABSENCE(server_starts_during_the_call)
{
	const char *service = reserve_service();
	int blocker = job_rank == 1 ? block_service(service) : -1;
	struct node *node;
	struct op *op;

	job_barrier();
	if (job_rank == 0) {
		node = OPEN(.caps = ALL_CAPS);
		insert_service(node, 1, service);
		op = send_pattern(node, OP_TSEND, 1, 1, LARGE);
		node_linger(node, SETTLE);
		job_barrier();
		WAIT(op);
	} else {
		job_barrier();
		close(blocker);
		node = OPEN(.caps = ALL_CAPS, .host = "127.0.0.1",
			    .service = service);
		expect_pattern(receive_blank(node, OP_TRECV, 1, LARGE), 1,
			       LARGE);
	}
}

TEST(absence, closes_with_work_waiting, 2, .weft_only = true)
{
	struct scene scene = scene_start();
	struct work work;

	scene_exercise(&scene, OTHER);
	if (job_rank == 1) {
		job_barrier();
		test_close(&scene.node->ep->fid);
		return;
	}
	work = work_post(&scene, 1);
	job_barrier();
	EQUAL(op_status(work.ops[0]), FI_ESHUTDOWN);
	EQUAL(op_status(work.ops[2]), FI_ESHUTDOWN);
	for (size_t i = 0; i < COUNT_OF(work.ops); i++)
		op_status(work.ops[i]);
	work = work_post(&scene, 1);
	work_fails(&work, PROMPTLY, false);
}

/* Each gives up on the other, and then they leave each other alone. */
ABSENCE(no_transport_in_common)
{
	struct node *node;
	int cm_msgs;

	if (transport_is("shm"))
		test_skip("it takes a second transport");
	if (job_rank == 1)
		setenv("FI_WEFT_TRANSPORT", "shm", 1);
	node = START(.caps = ALL_CAPS);
	expect_failure(POST(node, OP_TRECV, .peer = OTHER, .directed = true),
		       "");
	job_barrier();
	node_linger(node, 5 * SETTLE);
	cm_msgs = process_cm_msgs_sent();
	node_linger(node, 5 * SETTLE);
	EQUAL(process_cm_msgs_sent(), cm_msgs);
}

static struct scene start_impatiently(void)
{
	setenv("FI_WEFT_TIMEOUT", TIMEOUT_TEXT, 1);
	return scene_start();
}

static void stop_and_outwait(const struct scene *scene, double seconds)
{
	if (job_rank == SURVIVOR) {
		struct work work;

		process_stop(VICTIM);
		work = work_post(scene, VICTIM);
		node_linger(scene->node, seconds);
		process_resume(VICTIM);
		work_succeeds(&work);
	} else {
		work_serve(scene, SURVIVOR);
	}
	scene_exercise(scene, OTHER);
}

SLOW(stopped_before_contact)
{
	struct scene scene = start_impatiently();

	stop_and_outwait(&scene, 2 * TIMEOUT);
}

SLOW(stopped_in_traffic)
{
	struct scene scene = start_impatiently();

	scene_exercise(&scene, OTHER);
	stop_and_outwait(&scene, 2 * TIMEOUT);
}

SLOW(stopped_across_a_wire)
{
	struct scene scene = wire_start();

	scene_exercise(&scene, OTHER);
	stop_and_outwait(&scene, 1.5 * WIRE_TIMEOUT);
}

/* The bound tells a thread that spins from one that naps, on a busy machine. */
static void sleep_cheaply(double seconds)
{
	double before = test_cpu_seconds();

	test_sleep(seconds);
	CHECK(test_cpu_seconds() - before < seconds / 5);
}

static void stop_in_handshake(int dialler, int cm_msg)
{
	struct scene scene = start_impatiently();
	struct work work = work_halt_handshake(&scene, dialler, cm_msg);

	if (job_rank == SURVIVOR) {
		process_await_stop(VICTIM);
		node_linger(scene.node, TIMEOUT);
		sleep_cheaply(2 * TIMEOUT);
		process_resume(VICTIM);
	}
	if (job_rank == dialler)
		work_succeeds(&work);
	else
		work_serve(&scene, OTHER);
}

SLOW(stopped_after_its_hello)
{
	stop_in_handshake(VICTIM, 1);
}

SLOW(stopped_after_its_offer)
{
	stop_in_handshake(VICTIM, 2);
}

SLOW(stopped_after_its_welcome)
{
	stop_in_handshake(SURVIVOR, 1);
}

SLOW(stopped_after_its_answer)
{
	stop_in_handshake(SURVIVOR, 2);
}

SLOW(busy_with_manual_progress)
{
	struct scene scene;

	setenv("FI_WEFT_TIMEOUT", TIMEOUT_TEXT, 1);
	scene = scene_around(
		START(.caps = ALL_CAPS, .progress = FI_PROGRESS_MANUAL));
	if (job_rank == SURVIVOR) {
		struct work work = work_post(&scene, VICTIM);

		work_succeeds(&work);
	} else {
		test_sleep(3 * TIMEOUT);
		work_serve(&scene, SURVIVOR);
	}
}

/* Closing a region does not wait for ever, and still nothing lands after it. */
SLOW(stopped_holding_an_rkey)
{
	struct scene scene = start_impatiently();

	scene_exercise(&scene, OTHER);
	job_barrier();
	if (job_rank == VICTIM) {
		OK(raise(SIGSTOP));
		CHECK(op_status(POST(
			scene.node, OP_WRITE, .flags = FI_DELIVERY_COMPLETE,
			.peer = SURVIVOR, .region = scene.region,
			.buf = buffer_filled(MEDIUM, 1), .len = MEDIUM)));
	} else {
		process_await_stop(VICTIM);
		test_close(&scene.region->mr->fid);
		buffer_clear(scene.region->data, scene.region->size);
		process_resume(VICTIM);
	}
	job_barrier();
	if (job_rank == SURVIVOR)
		buffer_check_blank(scene.region->data, scene.region->size);
}
