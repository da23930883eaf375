#include "common.h"

#include <fcntl.h>
#include <linux/userfaultfd.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

enum {
	NOBODY = 65534
};

static bool can_watch_shared_memory(void)
{
	int fd = (int)syscall(SYS_userfaultfd, O_CLOEXEC | UFFD_USER_MODE_ONLY);
	char *page = map_memory(PAGE, MAP_SHARED, -1);
	struct uffdio_register request = {.range = {(uintptr_t)page, PAGE},
					  .mode = UFFDIO_REGISTER_MODE_WP};
	bool can =
		!ioctl(fd, UFFDIO_API, &(struct uffdio_api){.api = UFFD_API}) &&
		!ioctl(fd, UFFDIO_REGISTER, &request);

	close(fd);
	munmap(page, PAGE);
	return can;
}

struct node *sharing_start(const char *setting)
{
	struct node *node;

	if (!can_watch_shared_memory())
		test_skip("userfaultfd cannot watch shared memory");
	setenv("FI_WEFT_SHARE_REGIONS", setting, 1);
	node = START(.caps = FI_RMA | FI_ATOMIC);
	/* By now the libraries are loaded, from wherever only root may look. */
	if (!geteuid() && !setuid(NOBODY)) {
		prctl(PR_SET_DUMPABLE, 1);
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		node = START(.caps = FI_RMA | FI_ATOMIC);
	}
	return node;
}

char *map_memory(size_t size, int flags, int fd)
{
	char *memory = mmap(NULL, size, READ_WRITE,
			    flags | (fd < 0 ? MAP_ANONYMOUS : 0), fd, 0);

	CHECK(memory != MAP_FAILED);
	return memory;
}

struct region *expose(struct node *node, char *data, size_t size)
{
	struct region *region =
		region_register(node, data, size, REMOTE_ACCESS);

	region_share(region);
	return region;
}

static int word_op_as(struct node *node, enum op_kind kind, enum op_form form,
		      const struct region *region, uint64_t offset)
{
	return op_status(POST(node, kind, form, .peer = OTHER, .region = region,
			      .offset = offset, .buf = buffer_of_word(1),
			      .len = sizeof(uint64_t), .datatype = FI_UINT64,
			      .atomic = FI_SUM,
			      .result = buffer_new(sizeof(uint64_t))));
}

int word_op(struct node *node, enum op_kind kind, const struct region *region,
	    uint64_t offset)
{
	return word_op_as(node, kind, FORM_PLAIN, region, offset);
}

/* A gate is shut for a moment when its owner unmaps memory.  Asking for a
 * pointer waits for that to pass. */
static uint64_t settled_count(struct node *node)
{
	void *pointer;

	job_barrier();
	CHECK(ep_ops(node)->pointer(node->ep, node->peer[OTHER], 0, 1, 12345,
				    &pointer));
	return counts_to(node, OTHER).native_atomics.operations;
}

bool is_mapped(struct node *node, const struct region *region)
{
	uint64_t before = buffer_word(region->data), native = 0;

	job_barrier();
	for (int i = 0; i < ADDITIONS; i++) {
		if (i == ADDITIONS / 2)
			native = settled_count(node);
		OK(word_op_as(node, OP_FETCH, i % 2 ? FORM_MSG : FORM_PLAIN,
			      region, 0));
	}
	native = counts_to(node, OTHER).native_atomics.operations - native;
	job_barrier();
	EQUAL(buffer_word(region->data), before + ADDITIONS);
	job_barrier();
	return native;
}
