/*
 * A model of the stream, under cuts at points that --seed chooses.  Each round,
 * both processes send numbered messages of every size, and connections fail
 * meanwhile.  Then the two compare their accounts:
 *
 * - what arrived is whole, in order and there once;
 * - every other message was reported to the sender, and to the receiver before
 *   any later one.
 */
#include <fcntl.h>
#include <linux/filter.h>
#include <netinet/in.h>
#include <sys/socket.h>
#include <unistd.h>

#include "tap.h"
#include "wire.h"

#define CUTS(title) TEST(cuts, title, 2, .weft_only = true, .fatal = true)

enum {
	ROUNDS = 24,
	MESSAGES = 100, /* in a round */
	LONGEST = 70000,
	DESCRIPTORS = 256,
	MARKER = 1 << 30, /* the tag of what ends a round */
};

/* One direction of one round, as both ends saw it. */
struct account {
	bool failed[MESSAGES]; /* by the send's own completion */
	bool arrived[MESSAGES];
	uint64_t doubted; /* the sender's reports without a context */
};

/* Duplicates of the process's TCP connections. */
struct sockets {
	int fds[DESCRIPTORS], count;
	bool deaf;
};

struct model {
	struct node *node;
	uint64_t dice;
	struct sockets sockets;
	uint64_t first; /* the round's first number */
	struct account account;

	struct op *receive;
	uint64_t expected; /* the number after the last to arrive */
	uint64_t missing;  /* in all rounds */
	uint64_t broken;   /* receives that failed */
	uint64_t markers;  /* rounds that the peer has ended */
};

static bool is_tcp_connection(int fd)
{
	struct sockaddr_storage peer = {0};

	return !getpeername(fd, (struct sockaddr *)&peer,
			    &(socklen_t){sizeof(peer)}) &&
	       peer.ss_family != AF_UNIX;
}

static void find_sockets(struct sockets *sockets)
{
	for (int fd = STDERR_FILENO + 1; fd < DESCRIPTORS; fd++)
		if (is_tcp_connection(fd))
			sockets->fds[sockets->count++] =
				fcntl(fd, F_DUPFD_CLOEXEC, DESCRIPTORS);
	CHECK(sockets->count);
}

/* The kernel drops all that comes in on them. */
static void go_deaf(struct sockets *sockets)
{
	struct sock_filter drop = BPF_STMT(BPF_RET | BPF_K, 0);
	const struct sock_fprog filter = {1, &drop};

	for (int i = 0; i < sockets->count; i++)
		OK(setsockopt(sockets->fds[i], SOL_SOCKET, SO_ATTACH_FILTER,
			      &filter, sizeof(filter)));
	sockets->deaf = true;
}

/* As a firewall would: what they hold is discarded. */
static void reset(struct sockets *sockets)
{
	const struct sockaddr nowhere = {.sa_family = AF_UNSPEC};

	for (int i = 0; i < sockets->count; i++) {
		OK(connect(sockets->fds[i], &nowhere, sizeof(nowhere)));
		close(sockets->fds[i]);
	}
	sockets->count = 0;
	sockets->deaf = false;
}

static size_t size_of(uint64_t number)
{
	static const size_t sizes[] = {0,      8,      SMALL, SMALL,
				       MEDIUM, MEDIUM, 8000,  LONGEST};

	return sizes[test_random(&number, COUNT_OF(sizes) << 16) %
		     COUNT_OF(sizes)];
}

static void accept_message(struct model *model, const struct op *op)
{
	uint64_t number = op->completion.entry.tag;

	test_note("message %llu", (unsigned long long)number);
	CHECK(number >= model->expected && number < model->first + MESSAGES);
	EQUAL(op->completion.entry.len, size_of(number));
	buffer_check(op->buf, size_of(number), number);
	model->missing += number - model->expected;
	model->expected = number + 1;
	CHECK(model->missing <= model->node->lost_receives + model->broken);
	model->account.arrived[number - model->first] = true;
}

static void receive(struct model *model)
{
	struct op *op = model->receive;

	for (op_collect(model->node); op->done; op_collect(model->node)) {
		uint64_t tag = op->completion.entry.tag;

		if (op->completion.entry.err)
			model->broken++;
		else if (tag & MARKER)
			model->markers = tag & ~MARKER;
		else
			accept_message(model, op);
		OK(op_try(model->node, op));
	}
}

static int finish(struct model *model, struct op *op)
{
	for (unsigned int turns = 0; receive(model), !op->done;)
		test_pause(&turns, "a send");
	return op->completion.entry.err;
}

/* A deaf process gets no credit, so its outage ends when a post is refused. */
static struct op *post(struct model *model, struct op op)
{
	struct op *copy = test_alloc(sizeof(*copy));
	ssize_t status;

	*copy = op;
	copy->node = model->node;
	copy->peer = OTHER;
	for (unsigned int turns = 0; (status = op_call(copy)) == -FI_EAGAIN;) {
		if (model->sockets.deaf)
			reset(&model->sockets);
		receive(model);
		test_pause(&turns, "a post to be accepted");
	}
	OK(status);
	return copy;
}

enum cut {
	NO_CUT,
	BY_TRANSPORT,
	BY_RESET,
	BY_OUTAGE,
};

/* UCX 1.13 aborts if a socket is reset while it sets up a connection.  So
 * sockets are cut by one process, in rounds that have no other cut. */
static enum cut choose_cut(struct model *model, uint64_t round)
{
	uint32_t choice = test_random(&model->dice, 3);

	if (!transport_is_tcp() || round % 2)
		return choice ? BY_TRANSPORT : NO_CUT;
	if (round / 2 % 2 == (uint64_t)job_rank)
		return NO_CUT;
	return choice ? BY_OUTAGE : BY_RESET;
}

static void send_and_cut(struct model *model, enum cut cut, struct op **sends)
{
	uint32_t start = test_random(&model->dice, MESSAGES);
	uint32_t end = start + test_random(&model->dice, MESSAGES - start);

	for (uint32_t i = 0; i < MESSAGES; i++) {
		uint64_t number = model->first + i;
		size_t size = size_of(number);
		bool inject = size <= MEDIUM && test_random(&model->dice, 2);

		if (cut == BY_TRANSPORT && (i == start || i == end))
			tap_fail_after((int)test_random(&model->dice, 10));
		if (cut >= BY_RESET && i == start)
			find_sockets(&model->sockets);
		if (cut == BY_OUTAGE && i == start)
			go_deaf(&model->sockets);
		if (i == end)
			reset(&model->sockets);
		sends[i] = post(model,
				(struct op){.kind = OP_TSEND,
					    inject ? FORM_INJECT : FORM_PLAIN,
					    .tag = number,
					    .buf = buffer_filled(size, number),
					    .len = size});
		if (!test_random(&model->dice, 4))
			node_linger(model->node,
				    test_random(&model->dice, 300) * 1e-6);
		receive(model);
	}
}

static void run_round(struct model *model, uint64_t round)
{
	struct account *mine = &model->account, both[2];
	uint64_t lost_before = model->node->lost_sends, unreported = 0;
	struct op *sends[MESSAGES];

	*mine = (struct account){0};
	model->first = (round - 1) * MESSAGES;
	job_barrier();
	send_and_cut(model, choose_cut(model, round), sends);
	for (int i = 0; i < MESSAGES; i++)
		mine->failed[i] = sends[i]->form != FORM_INJECT &&
				  finish(model, sends[i]);
	tap_fail_after(-1);
	while (finish(model, post(model, (struct op){.kind = OP_TSEND,
						     .flags = FI_MATCH_COMPLETE,
						     .tag = MARKER | round})))
		continue;
	for (unsigned int turns = 0; receive(model), model->markers < round;)
		test_pause(&turns, "the peer's marker");
	mine->doubted = model->node->lost_sends - lost_before;
	job_gather(mine, sizeof(*mine), both);
	for (int i = 0; i < MESSAGES; i++)
		unreported += !both[OTHER].arrived[i] && !mine->failed[i];
	test_note("round %llu", (unsigned long long)round);
	CHECK(unreported <= mine->doubted);
}

static void run_model(void)
{
	struct model model = {.dice = test_options.seed * 2ULL + job_rank};
	uint64_t missing[2];

	tap_transport(tap_send_or_fail);
	model.node = START(.caps = FI_TAGGED);
	model.node->expects_loss = true;
	model.receive = POST(model.node, OP_TRECV, .ignore = UINT64_MAX,
			     .buf = buffer_new(LONGEST), .len = LONGEST);
	for (uint64_t round = 1; round <= ROUNDS; round++)
		run_round(&model, round);
	job_gather(&model.missing, sizeof(model.missing), missing);
	/* The cuts took some, and not all. */
	CHECK(missing[0] + missing[1] > 0);
	CHECK(model.missing < (uint64_t)ROUNDS * MESSAGES * 3 / 4);
}

CUTS(on_one_host)
{
	run_model();
}

CUTS(across_a_wire)
{
	wire_lay();
	run_model();
}

/* The receiver is alive, but may never read what the sender has left it. */
CUTS(sender_doubts_what_is_not_yet_taken)
{
	enum {
		UNREAD = 3
	};
	struct node *node;

	tap_transport(tap_send_or_fail);
	node = START(.caps = FI_TAGGED);
	node->expects_loss = true;
	flush_messages(node);
	job_barrier();
	if (job_rank == 0) {
		process_stop(OTHER);
		for (int i = 0; i < UNREAD; i++)
			OK(fi_tinject(node->ep, NULL, 0, node->peer[OTHER], 1));
		tap_fail_after(0);
		CHECK(op_status(POST(node, OP_TSEND, .peer = OTHER)));
		tap_fail_after(-1);
		await_loss(node, &node->lost_sends, UNREAD);
		process_resume(OTHER);
	}
	job_barrier();
}
