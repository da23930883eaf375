/* Regions in files that the application has mapped shared. */
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "common.h"

#define CASE(title) TEST(files, title, 2, .weft_only = true)

static int memory_file(size_t size, bool sealed)
{
	int fd = memfd_create("window", MFD_CLOEXEC | MFD_ALLOW_SEALING);

	OK(ftruncate(fd, (off_t)size));
	OK(sealed ? fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK) : 0);
	return fd;
}

static char *sealed_memory(size_t size)
{
	return map_memory(size, MAP_SHARED, memory_file(size, true));
}

/* Collective: one file in /dev/shm that both have open, and that has no name.
 */
static int common_file(size_t size)
{
	char name[64];
	int fd;

	snprintf(name, sizeof(name), "/weft-test-%d", (int)job_pid(0));
	fd = shm_open(name, O_RDWR | O_CREAT, 0600);
	if (fd < 0)
		test_skip("no /dev/shm");
	OK(ftruncate(fd, (off_t)size));
	job_barrier();
	shm_unlink(name);
	return fd;
}

CASE(sealed)
{
	struct node *node = sharing_start("");
	char *memory = sealed_memory(40 * MIB), *back = buffer_new(LARGE);
	struct region *region = expose(node, memory + 17 * MIB + 8, 20 * MIB);

	CHECK(is_mapped(node, region));
	RUN(node, OP_WRITE, .peer = OTHER, .region = region,
	    .offset = region->size - LARGE, .buf = buffer_filled(LARGE, 3),
	    .len = LARGE);
	RUN(node, OP_READ, .peer = OTHER, .region = region,
	    .offset = region->size - LARGE, .buf = back, .len = LARGE);
	job_barrier();
	buffer_check(back, LARGE, 3);
	buffer_check(region->data + region->size - LARGE, LARGE, 3);
}

CASE(turned_off)
{
	struct node *node = sharing_start(job_rank ? "off" : "auto");

	CHECK(!is_mapped(node, expose(node, sealed_memory(PAGE), PAGE)));
}

/* As MPI libraries make their windows: no name or descriptor is left. */
CASE(mapped_by_both)
{
	struct node *node = sharing_start("");
	int fd = common_file(2 * MIB);
	char *memory = map_memory(2 * MIB, MAP_SHARED, fd);
	struct region *region = expose(node, memory + job_rank * MIB, MIB);

	close(fd);
	CHECK(is_mapped(node, region));
	OK(munmap(memory + OTHER * MIB, MIB));
	CHECK(is_mapped(node, region));
}

CASE(truncation_spares_the_initiator)
{
	struct node *node = sharing_start("");
	int fd = memory_file(MIB, false);
	struct region *region =
		expose(node, map_memory(MIB, MAP_SHARED, fd), MIB);
	void *pointer;

	CHECK(!is_mapped(node, region));
	RETURNS(ep_ops(node)->pointer(node->ep, node->peer[OTHER], 0, 1,
				      region->at[OTHER].key, &pointer),
		-FI_EOPNOTSUPP);
	OK(ftruncate(fd, 0));
}

CASE(unsealed_on_request)
{
	struct node *node = sharing_start("files");
	char *memory = map_memory(MIB, MAP_SHARED, memory_file(MIB, false));

	CHECK(is_mapped(node, expose(node, memory, MIB)));
	CHECK(!is_mapped(node,
			 expose(node, map_memory(MIB, MAP_PRIVATE, -1), MIB)));
}

/* Filling them could use up a small /dev/shm that the program fits in. */
CASE(holes_stay)
{
	struct node *node = sharing_start("");
	int fd = common_file(64 * MIB);
	char *memory = map_memory(64 * MIB, MAP_SHARED, fd);
	struct stat status;

	CHECK(is_mapped(
		node, expose(node, memory + job_rank * (32 * MIB), 32 * MIB)));
	OK(fstat(fd, &status));
	CHECK((size_t)status.st_blocks * 512 <= 4 * MIB);
}

CASE(too_sparse)
{
	struct node *node = sharing_start("files");
	char *memory =
		mmap(NULL, 128 * MIB, READ_WRITE, MAP_SHARED,
		     common_file(256 * MIB), (off_t)(job_rank * (128 * MIB)));

	CHECK(!is_mapped(node, expose(node, memory, 128 * MIB)));
}

/* It runs no fork handler, so it has a copy of the userfaultfd. */
CASE(raw_child_outlives_the_domain)
{
	struct node *node = sharing_start("");
	char *memory = sealed_memory(PAGE);
	struct region *region = expose(node, memory, PAGE);
	pid_t child;

	CHECK(is_mapped(node, region));
	child = (pid_t)syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0);
	if (!child) {
		syscall(SYS_prctl, PR_SET_PDEATHSIG, SIGKILL);
		for (;;)
			syscall(SYS_ppoll, NULL, 0, NULL, NULL, 0);
	}
	CHECK(child > 0);
	test_close(&region->mr->fid);
	job_barrier();
	node_close_domain(node);
	OK(munmap(memory, PAGE));
	OK(kill(child, SIGKILL));
	EQUAL(waitpid(child, NULL, 0), child);
}

/* Each process is both the owner of the file and a peer that maps it. */
CASE(record_locks_survive)
{
	struct node *node = sharing_start("files");
	int fd = common_file(2 * PAGE);
	struct flock lock = {
		.l_type = F_WRLCK, .l_start = job_rank, .l_len = 1};
	char *memory = mmap(NULL, PAGE, READ_WRITE, MAP_SHARED, fd,
			    (off_t)(job_rank * PAGE));

	OK(fcntl(fd, F_SETLK, &lock));
	CHECK(is_mapped(node, expose(node, memory, PAGE)));
	lock.l_start = OTHER;
	OK(fcntl(fd, F_GETLK, &lock));
	EQUAL(lock.l_type, F_WRLCK);
	job_barrier();
}

CASE(still_checked)
{
	struct node *node = sharing_start("");
	char *memory = sealed_memory(2 * PAGE);
	struct region *open = expose(node, memory, 64);
	struct region *readable =
		region_register(node, memory + PAGE, PAGE, FI_REMOTE_READ);

	region_share(readable);
	OK(mprotect(readable->data, PAGE, PROT_READ));
	CHECK(is_mapped(node, open));
	EQUAL(word_op(node, OP_WRITE, open, 57), FI_EACCES);
	EQUAL(word_op(node, OP_FETCH, open, 64), FI_EACCES);
	EQUAL(word_op(node, OP_FETCH, open, 4), FI_EINVAL);
	for (int i = 0; i < ADDITIONS; i++) {
		OK(word_op(node, OP_READ, readable, 0));
		RUN(node, OP_FETCH, .peer = OTHER, .region = readable,
		    .buf = buffer_of_word(0), .len = 4, .datatype = FI_UINT32,
		    .atomic = FI_ATOMIC_READ, .result = buffer_new(4));
		EQUAL(word_op(node, OP_WRITE, readable, 0), FI_EACCES);
		EQUAL(word_op(node, OP_FETCH, readable, 0), FI_EACCES);
	}
	CHECK(counts_to(node, OTHER).native_reads.operations);
	job_barrier();
	test_close(&open->mr->fid);
	job_barrier_passive();
	EQUAL(word_op(node, OP_FETCH, open, 0), FI_ENOKEY);
	job_barrier();
	EQUAL(buffer_word(memory), ADDITIONS);
	EQUAL(buffer_word(memory + 64), 0);
}

/* Peers follow the address to other pages, with no call from the owner. */
CASE(pages_replaced)
{
	struct node *node = sharing_start("");
	char *memory = sealed_memory(PAGE);
	struct region *region = expose(node, memory, PAGE);
	struct region *other = expose(node, sealed_memory(PAGE), PAGE);

	for (int round = 0; round < 20; round++) {
		int fd = memory_file(PAGE, true);

		CHECK(is_mapped(node, other));
		CHECK(is_mapped(node, region));
		CHECK(mmap(memory, PAGE, READ_WRITE, MAP_SHARED | MAP_FIXED, fd,
			   0) == memory);
	}
	CHECK(is_mapped(node, region));
	CHECK(mmap(memory, PAGE, READ_WRITE,
		   MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) == memory);
	CHECK(!is_mapped(node, region));
	CHECK(is_mapped(node, other));
}

/* A mapped region that the case closes itself, with a short wait for a peer
 * that is inside. */
static struct node *start_impatient(struct region *region, size_t size)
{
	struct node *node;

	setenv("FI_WEFT_TIMEOUT", "300ms", 1);
	node = sharing_start("");
	node->expects_loss = true;
	region->data = sealed_memory(size);
	OK(fi_mr_reg(node->domain, region->data, size, REMOTE_ACCESS, 0, 0, 0,
		     &region->mr, NULL));
	region_share(region);
	CHECK(is_mapped(node, region));
	return node;
}

/* Rank 0 is stopped wherever it is in a long write, and rank 1 closes. */
CASE(stopped_peer)
{
	const size_t size = 8 * MIB;
	struct region *region = test_alloc(sizeof(*region));
	struct node *node = start_impatient(region, size);
	unsigned int turns = 0;
	int status;

	if (job_rank == 0) {
		char *ones = memset(buffer_new(size), 1, size);

		while (!op_status(POST(node, OP_WRITE, .peer = 1,
				       .region = region, .buf = ones,
				       .len = size)))
			continue;
		job_barrier_passive();
		OK(fi_close(&region->mr->fid));
		return;
	}
	while (!((volatile char *)region->data)[size / 2])
		test_pause(&turns, "the first write");
	OK(kill(job_pid(0), SIGSTOP));
	status = fi_close(&region->mr->fid);
	if (!status)
		memset(region->data, 0, size);
	OK(kill(job_pid(0), SIGCONT));
	if (status) {
		EQUAL(status, -FI_EBUSY);
		OK(fi_close(&region->mr->fid));
		memset(region->data, 0, size);
	}
	job_barrier_passive();
	CHECK(!memchr(region->data, 1, size));
}

static void stop_here(int number)
{
	raise(SIGSTOP);
}

/* The writer stops in the middle of its copy, at a part of the source that it
 * cannot read. */
TEST(files, stopped_peer_is_killed, 2, .weft_only = true, .fatal = true)
{
	const size_t size = MIB;
	struct region *region = test_alloc(sizeof(*region));
	struct node *node = start_impatient(region, size);
	volatile char *middle = region->data + size / 4;
	unsigned int turns = 0;
	int status;

	if (job_rank == 0) {
		char *ones = mmap(NULL, size, PROT_READ | PROT_WRITE,
				  MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

		memset(ones, 1, size);
		OK(sigaction(SIGSEGV,
			     &(struct sigaction){.sa_handler = stop_here},
			     NULL));
		OK(mprotect(ones + size / 2, size / 8, PROT_NONE));
		RUN(node, OP_WRITE, .peer = 1, .region = region, .buf = ones,
		    .len = size);
		test_fail("the write has not stopped");
	}
	job_excuse(0);
	while (!*middle && !middle[size / 2])
		test_pause(&turns, "the write");
	RETURNS(fi_close(&region->mr->fid), -FI_EBUSY);
	OK(kill(job_pid(0), SIGKILL));
	while ((status = fi_close(&region->mr->fid)) == -FI_EBUSY)
		test_pause(&turns, "the writer's death");
	OK(status);
}
