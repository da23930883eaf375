/* What an application sees of the ucx transport on an RDMA lane. */
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/socket.h>

#include "harness.h"

static const size_t sizes[] = {8, 20 * KIB, 100 * KIB, MIB};

static char *read_only(size_t size, uint64_t seed)
{
	char *data = mmap(NULL, size, PROT_READ | PROT_WRITE,
			  MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	CHECK(data != MAP_FAILED);
	buffer_fill(data, size, seed);
	OK(mprotect(data, size, PROT_READ));
	return data;
}

static void pass_message(struct node *node, char *data, size_t size,
			 uint64_t seed)
{
	char *into = buffer_new(size);

	if (job_rank == 0) {
		RUN(node, OP_SEND, .peer = 1, .buf = data, .len = size);
	} else {
		RUN(node, OP_RECV, .buf = into, .len = size);
		buffer_check(into, size, seed);
	}
}

/* UCX cannot register it. */
TEST(read_only, is_sent_and_written, 2)
{
	struct node *node = START(.caps = FI_MSG | FI_RMA);
	struct region *region = region_start(node, MIB);

	for (size_t i = 0; i < COUNT_OF(sizes); i++) {
		char *data = read_only(sizes[i], i);

		/* By then the region's rkey has been fetched. */
		for (int n = 0; job_rank == 0 && n < 5; n++)
			RUN(node, OP_WRITE, .peer = 1, .region = region,
			    .buf = data, .len = sizes[i],
			    .flags = FI_DELIVERY_COMPLETE | FI_COMPLETION);
		pass_message(node, data, sizes[i], i);
		if (job_rank == 1)
			buffer_check(region->data, sizes[i], i);
		job_barrier();
	}
}

/* What is over the limit on locked memory cannot be registered either. */
TEST(locked_memory, runs_out, 2)
{
	struct node *node = START(.caps = FI_MSG);
	struct rlimit limit;

	pass_message(node, buffer_filled(MIB, 1), MIB, 1);
	OK(getrlimit(RLIMIT_MEMLOCK, &limit));
	limit.rlim_cur = 4096;
	OK(setrlimit(RLIMIT_MEMLOCK, &limit));
	/* More than UCX's send buffers hold. */
	pass_message(node, buffer_filled(10 * MIB, 2), 10 * MIB, 2);
	job_barrier();
	test_close(&node->ep->fid);
	CHECK(stats_total("zero_copy_bytes") <= MIB);
}

/* The writer holds its rkey, and gets a verdict and not a broken connection. */
TEST(region, closes_under_a_writer, 2)
{
	struct node *node = START(.caps = FI_RMA);
	struct region *region = region_start(node, 64 * KIB);
	const struct op write = {.kind = OP_WRITE,
				 .flags = FI_DELIVERY_COMPLETE | FI_COMPLETION,
				 .peer = 1,
				 .region = region,
				 .buf = buffer_filled(64 * KIB, 1),
				 .len = 64 * KIB};
	int status = 0;

	for (int n = 0; job_rank == 0 && n < 6; n++)
		WAIT(op_post(node, &write));
	job_barrier();
	if (job_rank == 1) {
		test_close(&region->mr->fid);
		buffer_clear(region->data, 64 * KIB);
	} else {
		while (!status)
			status = op_status(op_post(node, &write));
		EQUAL(status, FI_ENOKEY);
	}
	job_barrier();
	buffer_check_blank(region->data, 64 * KIB);
	test_close(&node->ep->fid);
	CHECK(job_rank == 1 || stats_total("native_writes"));
}

static int count_tcp_listeners(void)
{
	int count = 0;

	for (int fd = 0; fd < 1024; fd++) {
		int listens = 0, family = 0;
		socklen_t size = sizeof(int);

		getsockopt(fd, SOL_SOCKET, SO_ACCEPTCONN, &listens, &size);
		getsockopt(fd, SOL_SOCKET, SO_DOMAIN, &family, &size);
		count += listens && family != AF_UNIX;
	}
	return count;
}

/* With shm and verbs out of reach. */
TEST(default_list, takes_rdma_alone, 2)
{
	struct node *node = START(.caps = FI_MSG);

	pass_message(node, buffer_filled(MIB, 1), MIB, 1);
	EQUAL(count_tcp_listeners(), 1); /* the handshake's */
	job_barrier();
	test_close(&node->ep->fid);
	CHECK(strstr(stats_lines(), "transport=ucx "));
	EQUAL(stats_total("zero_copy_bytes"), MIB);
}
