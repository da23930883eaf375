/* No buffer sends or takes its old pages.  A device shows the wrong bytes if
 * one does, and the counts show it without. */
#include <fcntl.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/shm.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common.h"

enum {
	ROUNDS = 4,
	READ_WRITE = PROT_READ | PROT_WRITE,
	ANONYMOUS = MAP_PRIVATE | MAP_ANONYMOUS,
};

/* Times that a transfer did without an older registration. */
static size_t fresh_starts(void)
{
	return pins.calls + pins.bare;
}

static void map_over(char *buffer)
{
	EQUAL(syscall(SYS_mmap, buffer, LONG, READ_WRITE, ANONYMOUS | MAP_FIXED,
		      -1, 0),
	      buffer);
}

static void unmap_and_map(char *buffer)
{
	OK(syscall(SYS_munmap, buffer, LONG));
	EQUAL(syscall(SYS_mmap, buffer, LONG, READ_WRITE,
		      ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0),
	      buffer);
}

static void discard_one_page(char *buffer)
{
	OK(syscall(SYS_madvise, buffer + LONG / 2, getpagesize(),
		   MADV_DONTNEED));
}

static void move_away(char *buffer)
{
	char *elsewhere = map(LONG);

	EQUAL(syscall(SYS_mremap, buffer, LONG, LONG,
		      MREMAP_MAYMOVE | MREMAP_FIXED | MREMAP_DONTUNMAP,
		      elsewhere),
	      elsewhere);
	unmap(elsewhere, LONG);
}

/* More changes follow than the monitor's log holds. */
static void bury(char *buffer)
{
	discard_one_page(buffer);
	for (int i = 0; i < 4200; i++)
		OK(syscall(SYS_madvise, buffer + LONG, getpagesize(),
			   MADV_DONTNEED));
}

static void change_often(struct node *node, char *buffer, void *desc,
			 void (*change)(char *buffer), int rounds)
{
	pass(node, buffer, LONG, desc);
	for (int round = 0; round < rounds; round++) {
		size_t before = fresh_starts();

		change(buffer);
		pass(node, buffer, LONG, desc);
		CHECK(fresh_starts() > before);
	}
}

static void in_every_way(bool described)
{
	static void (*const ways[])(char *buffer) = {
		map_over, unmap_and_map, discard_one_page, move_away, bury};
	struct node *node = start();

	for (size_t i = 0; i < COUNT_OF(ways); i++) {
		char *buffer = map(2 * LONG);
		struct region *region =
			described ? region_register(node, buffer, LONG,
						    FI_SEND | FI_RECV)
				  : NULL;

		test_note("way %zu", i);
		change_often(node, buffer,
			     region ? fi_mr_desc(region->mr) : NULL, ways[i],
			     ways[i] == bury ? 1 : ROUNDS);
		if (region)
			test_close(&region->mr->fid);
		unmap(buffer, 2 * LONG);
	}
	check_zero_copy(node, COUNT_OF(ways) * ROUNDS * LONG);
}

TEST(remap, unregistered_buffer, 2)
{
	in_every_way(false);
}

TEST(remap, registered_buffer, 2)
{
	in_every_way(true);
}

TEST(remap, region_before_a_peer_has_its_key, 2)
{
	struct node *node = start();
	char *data = map(LONG);
	struct region *region =
		region_register(node, data, LONG, FI_REMOTE_WRITE);

	map_over(data);
	region_share(region);
	for (uint64_t i = 0; job_rank == 0 && i <= 10; i++)
		RUN(node, OP_WRITE, .peer = 1, .region = region, .len = LONG,
		    .buf = buffer_filled(LONG, i),
		    .flags = FI_DELIVERY_COMPLETE);
	job_barrier();
	if (job_rank == 1)
		buffer_check(data, LONG, 10);
	test_close(&region->mr->fid);
	unmap(data, LONG);
}

static int file;

static void punch_hole(char *buffer)
{
	OK(fallocate(file, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0,
		     LONG));
}

/* The kernel tells nobody of this. */
TEST(remap, hole_in_a_shared_file, 2)
{
	char *buffer;

	file = memfd_create("buffer", MFD_CLOEXEC);
	OK(ftruncate(file, LONG));
	buffer = mmap(NULL, LONG, READ_WRITE, MAP_SHARED, file, 0);
	change_often(start(), buffer, NULL, punch_hole, ROUNDS);
	munmap(buffer, LONG);
	close(file);
}

/* Nor of this. */
static void attach_segment(char *buffer)
{
	int segment = shmget(IPC_PRIVATE, getpagesize(), 0600);

	CHECK(segment >= 0);
	EQUAL(shmat(segment, buffer + LONG / 2, SHM_REMAP), buffer + LONG / 2);
	OK(shmctl(segment, IPC_RMID, NULL));
}

TEST(remap, segment_attached_over_it, 2)
{
	char *buffer = map(LONG);

	change_often(start(), buffer, NULL, attach_segment, 1);
	unmap(buffer, LONG);
}

/* Nor of this. */
static void guard_one_page(char *buffer)
{
	OK(madvise(buffer + LONG / 2, getpagesize(), MADV_GUARD_INSTALL));
	OK(madvise(buffer + LONG / 2, getpagesize(), MADV_GUARD_REMOVE));
}

TEST(remap, guard_region_that_has_come_and_gone, 2)
{
	struct node *node;
	char *buffer;

	if (!kernel_has_guard_regions())
		test_skip("needs Linux 6.13");
	node = start_on_defaults();
	buffer = map(LONG);
	change_often(node, buffer, NULL, guard_one_page, ROUNDS);
	check_zero_copy(node, ROUNDS * LONG);
	unmap(buffer, LONG);
}

/* The buffer is all watched again by the time it is next sent. */
TEST(remap, segment_that_has_come_and_gone, 2)
{
	struct node *node = start();
	char *buffer = map(2 * LONG), *half = buffer + LONG / 2;
	int segment = shmget(IPC_PRIVATE, LONG + LONG / 2, 0600);
	size_t before;

	pass(node, buffer, LONG, NULL);
	EQUAL(shmat(segment, half, SHM_REMAP), half);
	OK(shmctl(segment, IPC_RMID, NULL));
	EQUAL(mmap(half, LONG + LONG / 2, READ_WRITE, ANONYMOUS | MAP_FIXED, -1,
		   0),
	      half);
	pass(node, buffer + LONG, LONG, NULL);
	before = fresh_starts();
	pass(node, buffer, LONG, NULL);
	CHECK(fresh_starts() > before);
	unmap(buffer, 2 * LONG);
}

TEST(remap, buffer_in_several_mappings_stays_cached, 2)
{
	struct node *node = start();
	char *buffer = map(LONG);
	size_t before;

	OK(madvise(buffer + getpagesize(), getpagesize(), MADV_DONTDUMP));
	pass(node, buffer, LONG, NULL);
	before = fresh_starts();
	pass(node, buffer, LONG, NULL);
	EQUAL(fresh_starts(), before);
	unmap(buffer, LONG);
}

TEST(remap, heap, 2)
{
	struct node *node = start();

	for (size_t i = 0; i < 4 * (size_t)ROUNDS; i++) {
		size_t size = LONG + i % 3 * 16 * KIB;
		char *buffer = malloc(size);

		pass(node, buffer, size, NULL);
		free(buffer);
	}
	check_zero_copy(node, ROUNDS * LONG);
}

/* The parent writes while the child has the pages.  The child's unmapping is
 * nobody's business. */
TEST(remap, fork, 2)
{
	struct node *node = start();
	char *buffer = map(LONG);
	int gate[2], status;
	pid_t child;

	pass(node, buffer, LONG, NULL);
	OK(pipe(gate));
	child = fork();
	if (!child)
		_exit(read(gate[0], &status, 1) != 1 || munmap(buffer, LONG));
	pass(node, buffer, LONG, NULL);
	EQUAL(write(gate[1], "", 1), 1);
	EQUAL(waitpid(child, &status, 0), child);
	EQUAL(status, 0);
	close(gate[0]);
	close(gate[1]);
	unmap(buffer, LONG);
}

static atomic_bool unmapped;

static void *unmap_buffer(void *buffer)
{
	syscall(SYS_munmap, buffer, LONG);
	unmapped = true;
	return NULL;
}

/* Some library may get there first, and then any address must do. */
static char *map_when_free(char *buffer)
{
	for (bool last = false; !last; sched_yield()) {
		last = unmapped;
		if (syscall(SYS_mmap, buffer, LONG, READ_WRITE,
			    ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0) >= 0)
			return buffer;
	}
	return map(LONG);
}

/* The address is free again before munmap has returned, or told the monitor. */
TEST(remap, by_another_thread, 2)
{
	struct node *node = start();
	char *buffer = map(LONG);

	pass(node, buffer, LONG, NULL);
	for (int round = 0; round < 40; round++) {
		size_t before = fresh_starts();
		pthread_t thread;

		unmapped = false;
		OK(pthread_create(&thread, NULL, unmap_buffer, buffer));
		buffer = map_when_free(buffer);
		pass(node, buffer, LONG, NULL);
		CHECK(fresh_starts() > before);
		pthread_join(thread, NULL);
	}
	unmap(buffer, LONG);
}

TEST(remap, mapping_that_was_sent_in_part_can_grow, 2)
{
	struct node *node = start();
	char *buffer = map(4 * LONG), *grown = map(8 * LONG);

	pass(node, buffer + LONG, LONG, NULL);
	EQUAL(syscall(SYS_mremap, buffer, 4 * LONG, 8 * LONG,
		      MREMAP_MAYMOVE | MREMAP_FIXED, grown),
	      grown);
	pass(node, grown + LONG, LONG, NULL);
	unmap(grown, 8 * LONG);
}
