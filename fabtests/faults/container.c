/* What a container takes away. */
#include <sched.h>
#include <stdlib.h>
#include <sys/mount.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "scene.h"

#define CONTAINER(title)                                                       \
	TEST(container, title, 2, .weft_only = true, .fatal = true)

enum {
	NOBODY = 65534
};

/* Long messages both ways, sleeping, and a region closed while its rkey is
 * held. */
static void everything_works(struct scene *scene)
{
	const size_t size = 8 * MIB;
	struct node *node = scene->node;
	struct op *receive = receive_blank(node, OP_TRECV, OTHER, size);

	WAIT(send_pattern(node, OP_TSEND, OTHER, job_rank, size));
	expect_pattern(receive, OTHER, size);
	scene_exercise(scene, OTHER);
	job_barrier();
	if (job_rank == 0) {
		test_sleep(SETTLE);
		WAIT(send_pattern(node, OP_TSEND, 1, 2, SMALL));
	} else {
		struct fi_cq_tagged_entry entry;

		receive = receive_blank(node, OP_TRECV, 2, SMALL);
		RETURNS(fi_cq_sread(node->rx, &entry, 1, NULL, 10000), 1);
		buffer_check(receive->buf, SMALL, 2);
	}
	job_barrier();
	test_close(&scene->region->mr->fid);
	*scene = scene_around(node);
}

static struct scene start_and_work(void)
{
	struct scene scene =
		scene_around(START(.caps = ALL_CAPS, .wait = FI_WAIT_UNSPEC,
				   .threading = FI_THREAD_DOMAIN));

	everything_works(&scene);
	return scene;
}

static void deny_copying(void)
{
	process_deny(SYS_process_vm_readv);
	process_deny(SYS_process_vm_writev);
}

static void deny_membarrier(void)
{
	process_deny(SYS_membarrier);
}

/* One process loses it, and then the other. */
static void deny_midway(void (*deny)(void))
{
	struct scene scene = start_and_work();

	for (int rank = 0; rank < job_size; rank++) {
		if (job_rank == rank)
			deny();
		everything_works(&scene);
	}
}

CONTAINER(copying_denied)
{
	deny_copying();
	start_and_work();
}

CONTAINER(copying_denied_midway)
{
	deny_midway(deny_copying);
}

CONTAINER(membarrier_denied)
{
	deny_membarrier();
	start_and_work();
}

CONTAINER(membarrier_denied_to_one)
{
	if (job_rank == 0)
		deny_membarrier();
	start_and_work();
}

CONTAINER(membarrier_denied_midway)
{
	deny_midway(deny_membarrier);
}

static void cover(const char *folder)
{
	process_unshare(CLONE_NEWNS);
	OK(mount("none", folder, "tmpfs", 0, "size=4k"));
}

CONTAINER(tiny_dev_shm)
{
	cover("/dev/shm");
	start_and_work();
}

CONTAINER(no_dev_shm)
{
	cover("/dev");
	start_and_work();
}

/* Both go on as process 1 of a namespace, so each one's number means the other
 * itself. */
CONTAINER(separate_pid_namespaces)
{
	process_leave_pid_namespace();
	EQUAL(getpid(), 1);
	start_and_work();
}

/* Such processes may not trace each other either. */
CONTAINER(unprivileged_user)
{
	process_become(NOBODY);
	if (access(getenv("FI_PROVIDER_PATH") ?: "/", X_OK))
		test_skip("the provider is out of that user's reach");
	start_and_work();
}
