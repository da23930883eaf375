/*
 * Process 1 queues a chain of deferred work that echoes ten numbers: each step
 * waits until a counter shows that the one before has ended.  The chain then
 * runs with no further post.
 */
#include <err.h>
#include <stdio.h>
#include <stdlib.h>

#include <rdma/fi_trigger.h>

#include "common/pair.h"

enum {
	ROUNDS = 10,
	STEPS = 2 * ROUNDS,
};

static void echo(struct pair *pair)
{
	struct fi_cntr_attr attr = {.events = FI_CNTR_EVENTS_COMP,
				    .wait_obj = FI_WAIT_UNSPEC};
	struct fi_deferred_work chain[STEPS];
	struct fid_cntr *steps;
	int number;
	struct iovec iov = {&number, sizeof(number)};
	struct fi_op_msg op = {pair->ep,
			       {&iov, .iov_count = 1, .addr = pair->peer},
			       .flags = 0};

	CHECK(fi_cntr_open(pair->domain, &attr, &steps, NULL));
	for (int i = 0; i < STEPS; i++) {
		chain[i] = (struct fi_deferred_work){
			.threshold = (uint64_t)i,
			.triggering_cntr = steps,
			.completion_cntr = steps,
			.op_type = i % 2 ? FI_OP_SEND : FI_OP_RECV,
			.op.msg = &op};
		CHECK(fi_control(&pair->domain->fid, FI_QUEUE_WORK, &chain[i]));
	}
	/* The process could compute here instead. */
	CHECK(fi_cntr_wait(steps, STEPS, -1));
	CHECK(fi_close(&steps->fid));
}

static void ask(struct pair *pair)
{
	for (int number = 1, answer = 0; number <= ROUNDS; number++) {
		POST(pair, fi_recv(pair->ep, &answer, sizeof(answer), NULL,
				   pair->peer, NULL));
		POST(pair,
		     fi_inject(pair->ep, &number, sizeof(number), pair->peer));
		pair_wait(pair);
		if (answer != number)
			errx(EXIT_FAILURE, "%d came back as %d", number,
			     answer);
	}
	printf("the chain echoed %d numbers\n", ROUNDS);
}

int main(int argc, char **argv)
{
	struct pair pair;

	if (argc > 1)
		errx(EXIT_USAGE, "it takes no arguments, and runs alone or "
				 "under mpirun -n 2");
	meet_start();
	pair_open(&pair, device_find("host"), FI_TRIGGER);
	(meet_rank ? echo : ask)(&pair);
	pair_close(&pair);
	return meet_finish();
}
