#include "scene.h"

#include <netinet/in.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

#include "../conformance/extension.h"

enum {
	WORD_ROOM = 64,
	EXERCISE_TAG = 1000,
	REPEATS = 4
};

struct scene scene_around(struct node *node)
{
	return (struct scene){node, region_start(node, job_size * SLICE)};
}

struct scene scene_start(void)
{
	return scene_around(START(.caps = ALL_CAPS));
}

static struct op access_to(const struct scene *scene, enum op_kind kind,
			   int peer, char *buffer, size_t size)
{
	return (struct op){.kind = kind,
			   .flags = kind == OP_WRITE ? FI_DELIVERY_COMPLETE : 0,
			   .peer = peer,
			   .region = scene->region,
			   .offset = job_rank * SLICE + WORD_ROOM,
			   .buf = buffer,
			   .len = size};
}

static struct op increment(const struct scene *scene, int peer)
{
	struct op op = access_to(scene, OP_FETCH, peer, buffer_of_word(1), 8);

	op.offset -= WORD_ROOM;
	op.datatype = FI_UINT64;
	op.atomic = FI_SUM;
	op.result = buffer_of_word(0);
	return op;
}

static struct op *run(const struct scene *scene, struct op op)
{
	return op_wait(op_post(scene->node, &op));
}

static void swap_messages(struct node *node, int peer, size_t size)
{
	struct op *send = send_pattern(node, OP_TSEND, peer,
				       EXERCISE_TAG + job_rank, size);

	expect_pattern(receive_blank(node, OP_TRECV, EXERCISE_TAG + peer, size),
		       EXERCISE_TAG + peer, size);
	op_wait(send);
}

void scene_exercise(const struct scene *scene, int peer)
{
	char *out = buffer_new(LARGE), *in = buffer_new(LARGE);
	uint64_t count =
		buffer_word(run(scene, increment(scene, peer))->result);

	for (int i = 0; i < REPEATS; i++) {
		EACH_SIZE(size, three_sizes) {
			buffer_fill(out, size, ++count);
			run(scene, access_to(scene, OP_WRITE, peer, out, size));
			run(scene, access_to(scene, OP_READ, peer, in, size));
			buffer_check(in, size, count);
			EQUAL(buffer_word(run(scene, increment(scene, peer))
						  ->result),
			      count);
		}
	}
	/* Last, so that each serves the other's accesses to the end. */
	EACH_SIZE(size, three_sizes)
		swap_messages(scene->node, peer, size);
	test_note("after traffic with process %d", peer);
}

struct work work_post(const struct scene *scene, int peer)
{
	char *out = buffer_filled(LARGE, WORK_TAG);
	const struct op ops[] = {
		{.kind = OP_TRECV,
		 .peer = peer,
		 .directed = true,
		 .tag = WORK_TAG,
		 .buf = buffer_new(LARGE),
		 .len = LARGE},
		{.kind = OP_TSEND,
		 .peer = peer,
		 .flags = FI_DELIVERY_COMPLETE,
		 .tag = WORK_TAG,
		 .buf = out,
		 .len = SMALL},
		{.kind = OP_TSEND,
		 .peer = peer,
		 .tag = WORK_TAG,
		 .buf = out,
		 .len = LARGE},
		access_to(scene, OP_WRITE, peer, out, SMALL),
		access_to(scene, OP_WRITE, peer, out, LARGE),
		access_to(scene, OP_READ, peer, buffer_new(SMALL), SMALL),
		access_to(scene, OP_READ, peer, buffer_new(LARGE), LARGE),
		increment(scene, peer),
	};
	struct work work;

	for (size_t i = 0; i < COUNT_OF(work.ops); i++)
		work.ops[i] = op_post(scene->node, &ops[i]);
	return work;
}

struct work work_halt_handshake(const struct scene *scene, int dialler,
				int cm_msg)
{
	if (job_rank == VICTIM)
		process_trap_cm_msg(cm_msg, SIGSTOP);
	job_barrier();
	return job_rank == dialler ? work_post(scene, OTHER) : (struct work){0};
}

void work_serve(const struct scene *scene, int peer)
{
	struct node *node = scene->node;

	expect_pattern(receive_blank(node, OP_TRECV, WORK_TAG, LARGE), WORK_TAG,
		       SMALL);
	expect_pattern(receive_blank(node, OP_TRECV, WORK_TAG, LARGE), WORK_TAG,
		       LARGE);
	op_wait(send_pattern(node, OP_TSEND, peer, WORK_TAG, LARGE));
}

void work_succeeds(const struct work *work)
{
	for (size_t i = 0; i < COUNT_OF(work->ops); i++)
		op_wait(work->ops[i]);
	expect_pattern(work->ops[0], WORK_TAG, LARGE);
}

void work_clear(const struct work *work)
{
	for (size_t i = 0; i < COUNT_OF(work->ops); i++) {
		const struct op *op = work->ops[i];

		buffer_clear(op->result ? op->result : op->buf, op->len);
	}
}

void work_check_blank(const struct work *work)
{
	for (size_t i = 0; i < COUNT_OF(work->ops); i++) {
		const struct op *op = work->ops[i];

		buffer_check_blank(op->result ? op->result : op->buf, op->len);
	}
}

void expect_failure(struct op *op, const char *cause)
{
	if (!op_status(op))
		test_fail("an operation of kind %d succeeded", op->kind);
	if (!*op->completion.text || !strstr(op->completion.text, cause))
		test_fail("the error \"%s\" lacks \"%s\"", op->completion.text,
			  cause);
}

void work_fails(const struct work *work, double seconds, bool rkey_cached)
{
	double limit = test_seconds() + seconds;
	struct op *later[COUNT_OF(work->ops)];

	for (size_t i = 0; i < COUNT_OF(work->ops); i++) {
		struct op *op = work->ops[i];

		test_note("operation %zu", i);
		if (op_status(op) || !rkey_cached || op->kind < OP_WRITE)
			expect_failure(op, "");
	}
	CHECK(test_seconds() < limit);
	for (size_t i = 0; i < COUNT_OF(work->ops); i++) {
		struct op again = *work->ops[i];

		test_note("operation %zu again", i);
		later[i] = op_post(again.node, &again);
	}
	for (size_t i = 0; i < COUNT_OF(later); i++)
		expect_failure(later[i], "peer");
	CHECK(test_seconds() < limit + seconds);
	test_note("after the failure");
}

void await_loss(struct node *node, const uint64_t *count, uint64_t least)
{
	for (unsigned int turns = 0; op_collect(node), *count < least;)
		test_pause(&turns, "a loss to be reported");
}

bool is_connected(struct node *node, int rank)
{
	const char *name;

	return !ep_ops(node)->route(node->ep, node->peer[rank], &name);
}

void await_disconnection(struct node *node, int rank)
{
	for (unsigned int turns = 0; is_connected(node, rank);) {
		node_progress(node);
		test_pause(&turns, "a connection to close");
	}
}

void await_death(struct node *node)
{
	for (;;)
		node_linger(node, 1);
}

const char *reserve_service(void)
{
	struct sockaddr_in address = {.sin_family = AF_INET,
				      .sin_addr.s_addr =
					      htonl(INADDR_LOOPBACK)};
	socklen_t length = sizeof(address);
	char *service = test_alloc(8);
	in_port_t ports[JOB_MAX];

	if (job_rank == 0) {
		int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);

		/* With this option an endpoint may still listen there. */
		OK(setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1},
			      sizeof(int)));
		OK(bind(fd, (struct sockaddr *)&address, length));
		OK(getsockname(fd, (struct sockaddr *)&address, &length));
	}
	job_gather(&address.sin_port, sizeof(*ports), ports);
	snprintf(service, 8, "%u", ntohs(ports[0]));
	return service;
}

void insert_service(struct node *node, int rank, const char *service)
{
	RETURNS(fi_av_insertsvc(node->av, "127.0.0.1", service,
				&node->peer[rank], 0, NULL),
		1);
}

bool transport_is(const char *name)
{
	return !strcmp(test_options.transport ? test_options.transport : "shm",
		       name);
}

bool transport_is_tcp(void)
{
	return transport_is("tcp") ||
	       (transport_is("ucx") && !strcmp(getenv("UCX_TLS") ?: "", "tcp"));
}
