/* Rank 0 is a server with very many clients.  A client's message is its name,
 * and the reply is the same. */
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "bare.h"
#include "scene.h"

enum {
	REQUEST = 1,
	REPLY,
	CHAT,
	FAREWELL,
	NAMED_EVERY = 10,
	CLIENT_PROCESSES = 8,
	LOCAL_PEERS = 512,
	BURST = 280,
	ADDRESSES = 100000,
};

/* How many clients one process plays before it is killed. */
static long batch_size;

/* A client that is killed may not have acknowledged its reply. */
static bool is_doubt(const struct fi_cq_err_entry *entry)
{
	return entry->err && entry->flags == FI_SEND;
}

static struct completion next_completion(struct node *node)
{
	struct completion completion;

	for (unsigned int turns = 0;
	     !bare_poll(node, &completion) || is_doubt(&completion.entry);)
		test_pause(&turns, "a completion");
	return completion;
}

static void start(struct node *node, struct op *op)
{
	ssize_t status;

	op->node = node;
	for (unsigned int turns = 0; (status = op_call(op)) == -FI_EAGAIN;) {
		fi_cq_read(node->tx, NULL, 0);
		test_pause(&turns, "a post to be accepted");
	}
	OK(status);
}

/* Returns the completion's data. */
static uint64_t run(struct node *node, struct op op)
{
	struct completion completion;

	start(node, &op);
	completion = next_completion(node);
	if (completion.entry.err)
		test_fail("%s", completion.text);
	return completion.entry.data;
}

/* Returns the client's address. */
static fi_addr_t serve_one(struct node *node)
{
	struct node_name name;
	struct op reply = {.kind = OP_TSEND,
			   FORM_PLAIN,
			   .peer = 1,
			   .tag = REPLY,
			   .buf = &name,
			   .len = sizeof(name)};
	bool doomed = run(node, (struct op){.kind = OP_TRECV,
					    .tag = REQUEST,
					    .buf = &name,
					    .len = sizeof(name)});

	node->peer[1] = node_insert(node, &name);
	/* A reply that waits for its acknowledgement fails if the client is
	 * killed first.  The client checks that it arrived. */
	if (doomed) {
		start(node, &reply);
		next_completion(node);
	} else {
		run(node, reply);
	}
	return node->peer[1];
}

static void visit(struct node *node, const struct node_name *server,
		  const char *service, bool doomed)
{
	struct node_name name, reply;

	OK(bare_open(node, service));
	name = node_name(node);
	node->peer[0] = node_insert(node, server);
	run(node, (struct op){.kind = OP_TSEND,
			      FORM_DATA,
			      .tag = REQUEST,
			      .data = doomed,
			      .buf = &name,
			      .len = sizeof(name)});
	run(node, (struct op){.kind = OP_TRECV,
			      .directed = true,
			      .tag = REPLY,
			      .buf = &reply,
			      .len = sizeof(reply)});
	CHECK(!memcmp(name.bytes, reply.bytes, name.length));
}

/* All but the last of these clients close, and some of each have one name. */
static noreturn void be_clients(const struct node_name *server,
				const char *service, bool last_named)
{
	struct node node = {0};

	prctl(PR_SET_PDEATHSIG, SIGKILL);
	for (int i = 1; i < batch_size; i++) {
		visit(&node, server, i % NAMED_EVERY == 1 ? service : NULL,
		      false);
		OK(bare_close(&node));
	}
	visit(&node, server, last_named ? service : NULL, true);
	raise(SIGKILL);
	abort();
}

static void come_and_go(const struct node_name *server, const char *service,
			long clients)
{
	for (long batch = 0; batch < clients / batch_size; batch++) {
		pid_t child = fork();
		int status;

		if (!child)
			be_clients(server, service, batch % 2);
		EQUAL(waitpid(child, &status, 0), child);
		CHECK(WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL);
	}
}

static struct node *open_server(struct node_name *server)
{
	struct node_name mine = {0}, names[JOB_MAX];
	struct node *node = NULL;

	if (job_rank == 0) {
		node = OPEN(.caps = ALL_CAPS, .one_cq = true);
		node->expects_loss = true;
		mine = node_name(node);
	} else {
		unsetenv("FI_WEFT_STATS");
	}
	job_gather(&mine, sizeof(mine), names);
	*server = names[0];
	return node;
}

static struct footprint serve_many(struct node *node, long clients)
{
	for (long i = 0; i < clients; i++) {
		fi_addr_t client = serve_one(node);

		OK(fi_av_remove(node->av, &client, 1, 0));
	}
	node_linger(node, 0.3);
	job_barrier();
	return process_footprint();
}

static void churn(long clients, long size)
{
	const char *service = reserve_service();
	struct footprint before, after;
	struct node_name server;
	struct node *node = open_server(&server);
	long processes = job_size - 1, warm_up = processes * size;

	batch_size = size;
	if (job_rank) {
		service = job_rank == 1 ? service : NULL;
		come_and_go(&server, service, size);
		job_barrier();
		job_barrier();
		come_and_go(&server, service, (clients - warm_up) / processes);
		job_barrier();
		return;
	}
	before = serve_many(node, warm_up);
	job_barrier();
	after = serve_many(node, clients - warm_up);
	EQUAL(after.descriptors, before.descriptors);
	test_note("%ld more mappings and %ld more bytes",
		  after.mappings - before.mappings,
		  after.memory - before.memory);
	CHECK(after.mappings <= before.mappings + 4);
	CHECK(SANITIZED || after.memory <= before.memory + (long)(512 * KIB));
}

TEST(crowd, dozens_come_and_go, 3, .weft_only = true, .fatal = true)
{
	churn(48, 8);
}

TEST(crowd, ten_thousand_come_and_go, 1 + CLIENT_PROCESSES, .weft_only = true,
     .fatal = true)
{
	churn(10000, 50);
}

/* Enough traffic each way to have touched all that a peer's connection holds.
 */
static void chat(struct node *node, enum op_kind kind, char *buffer)
{
	for (int i = 0; i < BURST; i++)
		run(node, (struct op){.kind = kind,
				      .peer = !job_rank,
				      .tag = CHAT,
				      .buf = buffer,
				      .len = i ? (size_t)1 << i % 14 : LARGE});
	buffer_check(buffer, LARGE, 1);
}

TEST(crowd, local_peers, 1 + CLIENT_PROCESSES, .weft_only = true, .fatal = true)
{
	const int share = LOCAL_PEERS / CLIENT_PROCESSES;
	struct node *clients = test_alloc(share * sizeof(*clients));
	char *buffer = job_rank ? buffer_new(LARGE) : buffer_filled(LARGE, 1);
	struct node_name server;
	struct node *node;
	long before, each;

	if (job_rank == 0)
		OK(setrlimit(RLIMIT_NOFILE, &(struct rlimit){1024, 1024}));
	node = open_server(&server);
	before = process_footprint().memory;
	for (int i = 0; job_rank && i < share; i++) {
		visit(&clients[i], &server, NULL, false);
		chat(&clients[i], OP_TRECV, buffer);
		chat(&clients[i], OP_TSEND, buffer);
	}
	for (int i = 0; !job_rank && i < LOCAL_PEERS; i++) {
		serve_one(node);
		chat(node, OP_TSEND, buffer);
		chat(node, OP_TRECV, buffer);
	}
	each = (process_footprint().memory - before) / LOCAL_PEERS;
	if (!SANITIZED && !job_rank && each > (long)(64 * KIB))
		test_fail("each peer takes %ld bytes", each);
	/* All are still there. */
	for (int i = 0; !job_rank && i < LOCAL_PEERS; i++) {
		node->peer[1] = i;
		run(node,
		    (struct op){.kind = OP_TSEND, .peer = 1, .tag = FAREWELL});
	}
	for (int i = 0; job_rank && i < share; i++)
		run(&clients[i],
		    (struct op){.kind = OP_TRECV, .tag = FAREWELL});
	job_barrier();
	for (int i = 0; job_rank && i < share; i++)
		OK(bare_close(&clients[i]));
}

/* Returns the processor time taken.  None of these is ever dialled. */
static double insert_idle(struct node *node, int first, int count)
{
	struct node_name name = node_name(node);
	clock_t start = clock();

	for (int i = first; i < first + count; i++) {
		/* The last bytes are the secret. */
		memcpy(name.bytes + name.length - sizeof(i), &i, sizeof(i));
		node_insert(node, &name);
	}
	return (double)(clock() - start) / CLOCKS_PER_SEC;
}

TEST(crowd, idle_addresses, 2, .weft_only = true)
{
	struct node *node = START(.caps = ALL_CAPS);
	struct footprint before, after;
	double tenth, rest;

	pass_message(node, 1, SMALL);
	before = process_footprint();
	tenth = insert_idle(node, 0, ADDRESSES / 10);
	rest = insert_idle(node, ADDRESSES / 10, ADDRESSES / 10 * 9);
	node_join(node);
	pass_message(node, 2, SMALL);
	after = process_footprint();
	test_note("%ld bytes each; %.3f s, then %.3f s",
		  (after.memory - before.memory) / ADDRESSES, tenth, rest);
	CHECK(node->peer[1] > ADDRESSES);
	EQUAL(after.descriptors, before.descriptors);
	CHECK(SANITIZED || after.memory - before.memory <= 128L * ADDRESSES);
	/* Linear growth makes it 9 times as long, and quadratic 99. */
	CHECK(rest < 40 * tenth + 0.1);
}
