#include "common.h"

#include <stdlib.h>
#include <sys/mman.h>

#define GUARD (64 * KIB)

struct node *connected(struct node *node)
{
	for (int turn = 0; turn < 2; turn++)
		RUN(node, job_rank == turn ? OP_SEND : OP_RECV,
		    .peer = !job_rank);
	return node;
}

bool kernel_has_guard_regions(void)
{
	char *page = map(1);
	bool has = !madvise(page, 1, MADV_GUARD_INSTALL);

	unmap(page, 1);
	return has;
}

struct node *start_on_defaults(void)
{
	return connected(START(.caps = FI_MSG | FI_TAGGED | FI_RMA));
}

/* An older kernel gets no setting, so that its default is tested. */
struct node *start(void)
{
	struct node *node;

	if (kernel_has_guard_regions())
		setenv("FI_WEFT_MR_CACHE_MONITOR", "userfaultfd", 1);
	node = start_on_defaults();
	unsetenv("FI_WEFT_MR_CACHE_MONITOR");
	return node;
}

struct node *start_with_cache(const char *size)
{
	struct node *node;

	setenv("FI_WEFT_MR_CACHE_SIZE", size, 1);
	node = start();
	unsetenv("FI_WEFT_MR_CACHE_SIZE");
	return node;
}

char *map(size_t size)
{
	char *all = mmap(NULL, size + 2 * GUARD, PROT_NONE,
			 MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	CHECK(all != MAP_FAILED);
	OK(mprotect(all + GUARD, size, PROT_READ | PROT_WRITE));
	return all + GUARD;
}

void unmap(char *buffer, size_t size)
{
	OK(munmap(buffer - GUARD, size + 2 * GUARD));
}

void pass(struct node *node, char *buffer, size_t size, void *desc)
{
	static uint64_t seed;

	seed++;
	if (job_rank == 0)
		buffer_fill(buffer, size, seed);
	RUN(node, job_rank == 0 ? OP_SEND : OP_RECV, .peer = !job_rank,
	    .buf = buffer, .len = size, .desc = desc);
	buffer_check(buffer, size, seed);
}

void check_zero_copy(struct node *node, size_t bytes)
{
	job_barrier();
	test_close(&node->ep->fid);
	test_note("%s", stats_lines());
	CHECK(stats_total("zero_copy_bytes") >= bytes);
}
