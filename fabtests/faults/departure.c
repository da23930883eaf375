/* A sender closes, exits or is killed while its receiver is behind. */
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "wire.h"

#define DEPARTURE(title)                                                       \
	TEST(departure, title, 2, .weft_only = true, .fatal = true)

enum {
	SENDS = 100,
	SIZE = 4000,
	INJECTS = 900,
};

/* How long the sender waits for completions that may need the receiver. */
#define STALL 0.2

enum ending {
	CLOSE,
	EXIT,
	KILL,
};

static struct node *meet(void)
{
	struct node *node = START(.caps = ALL_CAPS);

	flush_messages(node);
	return node;
}

static void depart(struct node *node, enum ending ending)
{
	job_excuse(job_rank);
	if (ending == CLOSE)
		test_close(&node->ep->fid);
	else if (ending == EXIT)
		exit(0);
	else
		OK(raise(SIGKILL));
}

/* Returns how many of the first sends have completed. */
static int send_to_the_stopped(struct node *node)
{
	struct op *sends[SENDS];
	int completed = 0;

	process_stop(SURVIVOR);
	for (int i = 0; i < SENDS; i++)
		sends[i] = send_pattern(node, OP_TSEND, SURVIVOR, i, SIZE);
	node_linger(node, STALL);
	op_collect(node);
	while (completed < SENDS && sends[completed]->done)
		WAIT(sends[completed++]);
	return completed;
}

static bool answers;

/* Takes nothing from the socket first. */
static void answer_after_the_stop(struct node *node)
{
	sigset_t pending;

	for (unsigned int turns = 0;
	     !sigpending(&pending) && !sigismember(&pending, SIGUSR1);)
		test_pause(&turns, "the count");
	OK(op_try(node, OP(OP_TSEND, FORM_INJECT, .peer = VICTIM)));
}

/* The receiver resumes when the sender has gone, or is waiting for it.  A
 * signal brings it the count of completed sends. */
static void completed_sends_arrive(enum ending ending)
{
	struct node *node = meet();
	siginfo_t count;
	sigset_t set;

	sigemptyset(&set);
	sigaddset(&set, SIGUSR1);
	OK(pthread_sigmask(SIG_BLOCK, &set, NULL));
	node->expects_loss = true;
	job_barrier();
	if (answers && job_rank == SURVIVOR)
		answer_after_the_stop(node);
	if (job_rank == VICTIM) {
		/* It may report later sends, for which the receiver does not
		 * stay. */
		log_capture();
		OK(sigqueue(job_pid(SURVIVOR), SIGUSR1,
			    (union sigval){send_to_the_stopped(node)}));
		process_shell("(sleep %g; kill -CONT %d) &", STALL,
			      job_pid(SURVIVOR));
		depart(node, ending);
		return;
	}
	for (unsigned int turns = 0;
	     sigtimedwait(&set, &count, &(struct timespec){0}) < 0;) {
		node_progress(node);
		test_pause(&turns, "the count");
	}
	CHECK(count.si_int);
	for (int i = 0; i < count.si_int; i++) {
		test_note("send %d of %d", i, count.si_int);
		expect_pattern(receive_blank(node, OP_TRECV, i, SIZE), i, SIZE);
	}
}

DEPARTURE(completed_sends_survive_close)
{
	completed_sends_arrive(CLOSE);
}

DEPARTURE(completed_sends_survive_exit)
{
	completed_sends_arrive(EXIT);
}

DEPARTURE(completed_sends_survive_a_kill)
{
	completed_sends_arrive(KILL);
}

/* Its own message, which the sender never reads or gets too late, makes the
 * sender's kernel reset the connection. */
DEPARTURE(completed_sends_survive_an_answer_on_tcp)
{
	if (!transport_is("tcp"))
		test_skip("only tcp asks the kernel what it has sent");
	wire_lay();
	process_shell("echo 4096 16384 16384 >/proc/sys/net/ipv4/tcp_rmem; "
		      "echo 4096 1048576 4194304 >/proc/sys/net/ipv4/tcp_wmem");
	answers = true;
	completed_sends_arrive(KILL);
}

static void across_a_slow_wire(enum ending ending)
{
	wire_lay();
	wire_slow_down();
	completed_sends_arrive(ending);
}

DEPARTURE(completed_sends_on_a_wire_survive_close)
{
	across_a_slow_wire(CLOSE);
}

DEPARTURE(completed_sends_on_a_wire_survive_exit)
{
	across_a_slow_wire(EXIT);
}

DEPARTURE(completed_sends_on_a_wire_survive_a_kill)
{
	across_a_slow_wire(KILL);
}

static void inject(struct node *node, int count)
{
	char *data = buffer_filled(SIZE, 1);

	for (int i = 0; i < count; i++)
		OK(op_try(node, OP(OP_TSEND, FORM_INJECT, .peer = SURVIVOR,
				   .tag = i, .buf = data, .len = SIZE)));
}

/* The receiver takes far longer than FI_WEFT_TIMEOUT, but never pauses so long.
 */
static void slow_receiver_gets_all(enum ending ending)
{
	struct node *node;

	setenv("FI_WEFT_UNEXPECTED_LIMIT", "64k", 1);
	setenv("FI_WEFT_TIMEOUT", "1s", 1);
	node = meet();
	if (job_rank == VICTIM) {
		inject(node, INJECTS);
		depart(node, ending);
		return;
	}
	for (int i = 0; i < INJECTS; i++) {
		if (i % 10 == 0)
			test_sleep(0.03);
		test_note("inject %d", i);
		buffer_check(RUN(node, OP_TRECV, .peer = VICTIM,
				 .directed = true, .tag = i,
				 .buf = buffer_new(SIZE), .len = SIZE)
				     ->buf,
			     SIZE, 1);
	}
}

DEPARTURE(close_waits_for_a_slow_receiver)
{
	slow_receiver_gets_all(CLOSE);
}

DEPARTURE(exit_waits_for_a_slow_receiver)
{
	slow_receiver_gets_all(EXIT);
}

/* Returns how many messages were reported. */
static uint64_t inject_and_close(struct node *node, int count)
{
	struct completion completion;

	inject(node, count);
	test_close(&node->ep->fid);
	CHECK(strstr(log_take(), "may not have arrived"));
	CHECK(completion_poll(node->tx, &completion));
	EQUAL(completion.entry.flags, FI_SEND);
	return completion.entry.data;
}

/* Each message is received, or reported on both sides. */
static void give_up_on_the_receiver(bool stopped)
{
	/* A stopped receiver gives no credit. */
	const uint64_t count = stopped ? 8 : SENDS;
	uint64_t reported = 0, received = 0, both[2];
	struct node *node;

	setenv("FI_WEFT_UNEXPECTED_LIMIT", "64k", 1);
	setenv("FI_WEFT_TIMEOUT", "300ms", 1);
	log_capture();
	node = meet();
	node->expects_loss = true;
	job_barrier();
	if (job_rank == VICTIM && stopped)
		process_stop(SURVIVOR);
	if (job_rank == VICTIM) {
		reported = inject_and_close(node, (int)count);
		process_resume(SURVIVOR);
	}
	job_gather(&reported, sizeof(reported), both);
	if (job_rank == VICTIM)
		return;
	/* Otherwise a receive might take a lost message, and fail in its place.
	 */
	await_loss(node, &node->lost_receives, 1);
	while (!op_status(POST(node, OP_TRECV, .peer = VICTIM, .directed = true,
			       .tag = received, .buf = buffer_new(SIZE),
			       .len = SIZE)))
		received++;
	CHECK(received < count && received + both[VICTIM] >= count);
	await_loss(node, &node->lost_receives, count - received);
	EQUAL(node->lost_receives, count - received);
}

DEPARTURE(close_gives_up_on_a_receiver_that_takes_nothing)
{
	give_up_on_the_receiver(false);
}

DEPARTURE(close_gives_up_on_a_wire_that_is_full)
{
	if (!transport_is("tcp"))
		test_skip("only on tcp does a BYE queue behind frames");
	wire_lay();
	process_shell("echo 4096 8192 8192 >/proc/sys/net/ipv4/tcp_rmem; "
		      "echo 4096 65536 65536 >/proc/sys/net/ipv4/tcp_wmem");
	give_up_on_the_receiver(true);
}

/* The target is stopped before they have met. */
DEPARTURE(close_reports_an_injected_write)
{
	struct completion completion;
	struct scene scene;

	setenv("FI_WEFT_TIMEOUT", "300ms", 1);
	log_capture();
	scene = scene_start();
	if (job_rank == SURVIVOR)
		return;
	process_stop(SURVIVOR);
	POST(scene.node, OP_WRITE, FORM_INJECT, .peer = SURVIVOR,
	     .region = scene.region, .buf = buffer_of_word(7), .len = 8);
	test_close(&scene.node->ep->fid);
	process_resume(SURVIVOR);
	CHECK(strstr(log_take(), "1 operation may not have arrived"));
	CHECK(completion_poll(scene.node->tx, &completion));
	EQUAL(completion.entry.data, 1);
}

/* Here it is the receiver that goes, before it has looked. */
DEPARTURE(of_the_receiver_is_reported_for_injects)
{
	struct node *node = START(.caps = ALL_CAPS, .counted = FI_SEND);

	flush_messages(node);
	if (job_rank == SURVIVOR)
		await_death(node);
	node->expects_loss = true;
	process_stop(SURVIVOR);
	inject(node, 3);
	process_kill(SURVIVOR);
	await_loss(node, &node->lost_sends, 3);
	CHECK(fi_cntr_readerr(node_counter(node, FI_SEND)));
}

/* A receive that names the peer fails only once its end has been logged. */
static bool warns_of(enum ending ending)
{
	struct node *node;
	struct op *receive;

	log_capture();
	node = meet();
	node->expects_loss = true;
	if (job_rank == VICTIM) {
		job_barrier();
		depart(node, ending);
	} else {
		receive =
			POST(node, OP_TRECV, .peer = VICTIM, .directed = true);
		job_barrier();
		CHECK(op_status(receive));
	}
	return strstr(log_take(), ":weft:");
}

DEPARTURE(by_closing_is_no_warning)
{
	CHECK(!warns_of(CLOSE));
}

DEPARTURE(by_exit_is_no_warning)
{
	CHECK(!warns_of(EXIT));
}

DEPARTURE(by_death_is_a_warning)
{
	CHECK(warns_of(KILL));
}

/* GASNet, as its launcher ends it after another rank has aborted. */
static struct node *inject_to_the_dead(double *start)
{
	struct node *node;

	log_capture();
	node = meet();
	node->expects_loss = true;
	if (job_rank == SURVIVOR)
		await_death(node);
	process_kill(SURVIVOR);
	await_disconnection(node, SURVIVOR);
	/* This failure ends the grace of any earlier loss. */
	CHECK(op_status(send_pattern(node, OP_TSEND, SURVIVOR, 0, SMALL)));
	node->lost_sends = 0;
	*start = test_seconds();
	inject(node, 1);
	return node;
}

DEPARTURE(leaves_a_lost_inject_a_moment_of_grace)
{
	double start;
	struct node *node = inject_to_the_dead(&start);

	await_loss(node, &node->lost_sends, 1);
	CHECK(test_seconds() >= start + 1.4);
}

DEPARTURE(has_a_lost_inject_reported_before_a_later_failure)
{
	struct node *node = inject_to_the_dead(&(double){0});

	CHECK(op_status(send_pattern(node, OP_TSEND, SURVIVOR, 0, SMALL)));
	EQUAL(node->lost_sends, 1);
}

DEPARTURE(has_a_lost_inject_reported_by_closing)
{
	struct node *node = inject_to_the_dead(&(double){0});
	struct completion completion;

	node_linger(node, STALL);
	test_close(&node->ep->fid);
	CHECK(completion_poll(node->tx, &completion));
	CHECK(completion.entry.err && !completion.entry.op_context);
}

DEPARTURE(has_a_lost_inject_printed_when_its_context_closes)
{
	struct node *scalable, *context;

	log_capture();
	scalable = OPEN(.caps = ALL_CAPS, .contexts = 1);
	node_join(scalable);
	context = node_context(scalable, 0);
	context->expects_loss = true;
	exchange_message(context, context, 1, SMALL);
	job_barrier();
	if (job_rank == SURVIVOR)
		await_death(context);
	process_kill(SURVIVOR);
	CHECK(op_status(POST(context, OP_TRECV, .directed = true)));
	inject(context, 1);
	node_linger(context, STALL);
	/* On a slow host the grace may be over. */
	op_collect(context);
	test_close(&context->ep->fid);
	test_close(&context->receiver->fid);
	test_close(&scalable->ep->fid);
	CHECK(context->lost_sends ||
	      strstr(log_take(), "before the endpoint closed"));
}
