/* What an application sees when things go wrong on verbs.  Rank 0 initiates. */
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "harness.h"
#include "spy.h"

enum {
	/* Enough accesses for a region's rkey to be cached. */
	WARM_UP = 40,
	MESSAGES = 30,
	LENGTH = 1000,
	BATCH = 8,
};

static struct op *post_write(struct node *node, int peer,
			     const struct region *region, uint64_t seed)
{
	return POST(node, OP_WRITE, .peer = peer, .region = region,
		    .buf = buffer_filled(region->size, seed),
		    .len = region->size);
}

static struct region *warm_region(struct node *node)
{
	struct region *region = region_start(node, LENGTH);

	for (int i = 0; job_rank == 0 && i < WARM_UP; i++)
		for (int peer = 1; peer < job_size; peer++)
			WAIT(post_write(node, peer, region, 1));
	job_barrier();
	return region;
}

static void check_native_writes(struct node *node)
{
	job_barrier();
	test_close(&node->ep->fid);
	CHECK(job_rank != 0 || stats_total("native_writes") > 0);
}

static struct op *post_message(struct node *node, int peer, uint64_t number)
{
	return POST(node, OP_SEND, .peer = peer,
		    .buf = buffer_filled(LENGTH, number), .len = LENGTH);
}

static void receive_in_order(struct node *node, uint64_t count)
{
	for (uint64_t i = 0; i < count; i++)
		buffer_check(RUN(node, OP_RECV, .buf = buffer_new(LENGTH),
				 .len = LENGTH)
				     ->buf,
			     LENGTH, i);
}

/* Writes to `bad` at rank 1 in the midst of messages to both other ranks. */
static void refused_among_messages(struct node *node, const struct region *bad)
{
	struct region *good = region_start(node, LENGTH);
	struct op *sends[2 * MESSAGES];
	struct op *refused = NULL;

	if (job_rank == 0) {
		for (int i = 0; i < 2 * MESSAGES; i++) {
			if (i == MESSAGES)
				refused = post_write(node, 1, bad, 2);
			sends[i] = post_message(node, 1 + i % 2, i / 2);
		}
		EQUAL(op_status(refused), FI_ENOKEY);
		for (int i = 0; i < 2 * MESSAGES; i++)
			WAIT(sends[i]);
		for (int i = 0; i < WARM_UP; i++)
			WAIT(post_write(node, 1, good, 3));
	} else {
		receive_in_order(node, MESSAGES);
	}
	check_native_writes(node);
	if (job_rank == 1) {
		buffer_check(bad->data, LENGTH, 1);
		buffer_check(good->data, LENGTH, 3);
	}
}

TEST(verbs, wrong_key, 3)
{
	struct node *node = START(.caps = FI_MSG | FI_RMA);
	struct region *region = warm_region(node);

	region->at[1].key ^= 1 << 20;
	refused_among_messages(node, region);
}

TEST(verbs, closed_region, 3)
{
	struct node *node = START(.caps = FI_MSG | FI_RMA);
	struct region *region = warm_region(node);

	if (job_rank == 1)
		test_close(&region->mr->fid);
	refused_among_messages(node, region);
}

static int count_requests(enum ibv_wr_opcode opcode)
{
	int count = 0;

	for (int i = 0; i < spy.requests && i < SPY_LOG_SIZE; i++)
		count += spy.log[i].opcode == opcode;
	return count;
}

TEST(verbs, requests_of_a_write, 2)
{
	struct node *node = START(.caps = FI_MSG | FI_RMA);
	struct region *region = warm_region(node);

	node_linger(node, 0.3);
	if (job_rank == 0) {
		spy_forget();
		WAIT(post_write(node, 1, region, 1));
		EQUAL(count_requests(IBV_WR_RDMA_WRITE), 1);
		EQUAL(spy.reads, 0);
		RUN(node, OP_WRITE, .peer = 1, .region = region,
		    .buf = region->data, .len = LENGTH,
		    .flags = FI_DELIVERY_COMPLETE);
		EQUAL(count_requests(IBV_WR_RDMA_WRITE), 2);
		EQUAL(spy.reads, 1);
		RUN(node, OP_WRITE, .form = FORM_DATA, .data = 7, .peer = 1,
		    .region = region, .buf = region->data, .len = LENGTH);
		EQUAL(count_requests(IBV_WR_RDMA_WRITE_WITH_IMM), 1);
	} else {
		struct fi_cq_tagged_entry entry;

		for (unsigned int turns = 0;
		     fi_cq_read(node->rx, &entry, 1) != 1;)
			test_pause(&turns, "the write's data");
		EQUAL(entry.data, 7);
	}
	job_barrier();
}

/* Rank 1 may be gone before the write is posted, or only after. */
static void write_until_it_fails(struct node *node, const struct region *region,
				 const char *cause)
{
	struct op write = {.kind = OP_WRITE,
			   .peer = 1,
			   .region = region,
			   .buf = region->data,
			   .len = LENGTH};
	struct op *receive = POST(node, OP_RECV, .directed = true, .peer = 1);

	if (cause)
		EQUAL(system(cause), 0); /* NOLINT(cert-env33-c) */
	else
		EQUAL(kill(job_pid(1), SIGKILL), 0);
	for (unsigned int turns = 0;
	     !op_try(node, &write) && !op_status(&write); write.done = false)
		test_pause(&turns, "a write to fail");
	CHECK(op_status(receive) > 0);
	test_note("%s", receive->completion.text);
	CHECK(strstr(receive->completion.text, cause ? "is down" : "peer"));
}

TEST(verbs, killed_peer, 3, .fatal = true)
{
	struct node *node = START(.caps = FI_MSG | FI_RMA | FI_DIRECTED_RECV);
	struct region *region = warm_region(node);

	if (job_rank == 0) {
		job_excuse(1);
		write_until_it_fails(node, region, NULL);
		for (int i = 0; i < MESSAGES; i++)
			WAIT(post_message(node, 2, i));
		WAIT(post_write(node, 2, region, 2));
	} else {
		receive_in_order(node, MESSAGES);
	}
	check_native_writes(node);
	if (job_rank == 2)
		buffer_check(region->data, LENGTH, 2);
}

TEST(verbs, stopped_peer, 3, .fatal = true)
{
	struct op *sends[10 * MESSAGES];
	struct node *node;

	setenv("FI_WEFT_VERBS_RX_DEPTH", "8", 1);
	setenv("FI_WEFT_VERBS_ACK_TIMEOUT", "14", 1); /* 8 of these are 0.5 s */
	node = START(.caps = FI_MSG | FI_RMA);
	warm_region(node);
	if (job_rank != 0) {
		receive_in_order(node, COUNT_OF(sends));
		return;
	}
	EQUAL(kill(job_pid(1), SIGSTOP), 0);
	for (size_t i = 0; i < COUNT_OF(sends); i++) {
		sends[i] = i < MESSAGES ? post_message(node, 1, i) : NULL;
		WAIT(post_message(node, 2, i));
	}
	node_linger(node, 1);
	EQUAL(kill(job_pid(1), SIGCONT), 0);
	for (size_t i = 0; i < COUNT_OF(sends); i++)
		WAIT(sends[i] ? sends[i] : post_message(node, 1, i));
}

/* No library can see this happen. */
static void remap(char *buffer, size_t size)
{
	EQUAL(syscall(SYS_munmap, buffer, size), 0);
	EQUAL(syscall(SYS_mmap, buffer, size, PROT_READ | PROT_WRITE,
		      MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0),
	      buffer);
}

TEST(verbs, remapped_buffers, 2)
{
	const size_t size = 256 * KIB;
	struct node *node = START(.caps = FI_MSG | FI_RMA);
	struct region *region = region_start(node, size);
	/* Far below other mappings, or the service thread's could take its
	 * place while it is unmapped. */
	char *buffer =
		mmap((void *)(UINT64_C(1) << 36), size, PROT_READ | PROT_WRITE,
		     MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	for (uint64_t round = 0; round < 8; round++) {
		remap(buffer, size);
		if (job_rank == 1) {
			RUN(node, OP_RECV, .buf = buffer, .len = size);
			buffer_check(buffer, size, round);
			continue;
		}
		buffer_fill(buffer, size, round);
		RUN(node, OP_SEND, .peer = 1, .buf = buffer, .len = size);
		RUN(node, OP_WRITE, .peer = 1, .region = region, .buf = buffer,
		    .len = size);
		remap(buffer, size);
		RUN(node, OP_READ, .peer = 1, .region = region, .buf = buffer,
		    .len = size);
		buffer_check(buffer, size, round);
	}
	check_native_writes(node);
	CHECK(stats_total("zero_copy_bytes") >= size);
	munmap(buffer, size);
}

/* Everybody adds to one word at rank 0: two over shm, and one over verbs. */
TEST(mixed, with_shm, 3)
{
	struct region *region;
	struct node *node;

	test_options.transport = "shm,verbs";
	setenv("FI_WEFT_TRANSPORT", job_rank == 2 ? "verbs" : "shm,verbs", 1);
	node = START(.caps = FI_MSG | FI_RMA | FI_ATOMIC);
	region = region_start(node, sizeof(uint64_t));
	for (int i = 0; i < 200; i++)
		RUN(node, OP_FETCH, .peer = 0, .region = region,
		    .datatype = FI_UINT64, .atomic = FI_SUM,
		    .buf = buffer_of_word(1), .result = buffer_new(8),
		    .len = 8);
	job_barrier();
	if (job_rank == 0)
		EQUAL(buffer_word(region->data), 600);
	warm_region(node);
	check_native_writes(node);
	CHECK(job_rank != 0 || (strstr(stats_lines(), "transport=shm") &&
				strstr(stats_lines(), "transport=verbs")));
}

/* For a network that loses and delays packets.  Each read and fetch-add follows
 * a write of one packet, which may be resent and acknowledged again. */
static void follow_writes(enum op_kind kind, size_t size, uint64_t batches)
{
	struct node *node = START(.caps = FI_RMA | FI_ATOMIC);
	struct region *written = warm_region(node);
	struct region *region = region_start(node, size);
	struct op *writes[BATCH], *ops[BATCH];

	if (kind == OP_READ)
		buffer_fill(region->data, size, 1);
	job_barrier();
	for (uint64_t n = 0; job_rank == 0 && n < batches; n++) {
		for (size_t i = 0; i < BATCH; i++) {
			writes[i] = post_write(node, 1, written, 1);
			ops[i] =
				POST(node, kind, .peer = 1, .region = region,
				     .datatype = FI_UINT64, .atomic = FI_SUM,
				     .buf = kind == OP_READ ? buffer_new(size)
							    : buffer_of_word(1),
				     .result = buffer_new(8), .len = size);
		}
		for (size_t i = 0; i < BATCH; i++) {
			WAIT(writes[i]);
			WAIT(ops[i]);
			if (kind == OP_READ)
				buffer_check(ops[i]->buf, size, 1);
			else
				EQUAL(buffer_word(ops[i]->result),
				      n * BATCH + i);
		}
	}
	check_native_writes(node);
	CHECK(job_rank != 0 ||
	      stats_total(kind == OP_READ ? "native_reads" : "native_atomics") >
		      0);
}

TEST(lossy, reads, 2)
{
	follow_writes(OP_READ, 70000, 12);
}

TEST(lossy, atomics, 2)
{
	follow_writes(OP_FETCH, sizeof(uint64_t), 20);
}

static int count_tcp_listeners(void)
{
	int count = 0;

	for (int fd = 0; fd < 1024; fd++) {
		int listening = 0, family = AF_UNIX;

		getsockopt(fd, SOL_SOCKET, SO_ACCEPTCONN, &listening,
			   &(socklen_t){sizeof(int)});
		getsockopt(fd, SOL_SOCKET, SO_DOMAIN, &family,
			   &(socklen_t){sizeof(int)});
		count += listening && family != AF_UNIX;
	}
	return count;
}

/* With verbs unusable, and only a network between the two.  The default list
 * opens UCX on the way, for its RDMA lanes alone. */
TEST(fallback, to_tcp, 2)
{
	struct node *node;

	if (job_rank == 1)
		setenv("FI_WEFT_TRANSPORT", "verbs,tcp", 1);
	node = START(.caps = FI_MSG);
	if (job_rank == 0)
		WAIT(post_message(node, 1, 0));
	else
		receive_in_order(node, 1);
	job_barrier();
	EQUAL(count_tcp_listeners(), 1);
	test_close(&node->ep->fid);
	CHECK(strstr(stats_lines(), "transport=tcp"));
}

/* Takes the guest's own network interface down, so it runs nowhere else. */
TEST(guest, port_goes_down, 2)
{
	char host[64];
	struct node *node;
	struct region *region;

	if (gethostname(host, sizeof(host)) || strcmp(host, "rxe-guest") != 0)
		test_skip("only under with-rxe");
	node = START(.caps = FI_MSG | FI_RMA | FI_DIRECTED_RECV);
	region = warm_region(node);
	if (job_rank == 0)
		write_until_it_fails(node, region, "ip link set net0 down");
}
