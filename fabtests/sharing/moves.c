/* FI_WEFT_SHARE_REGIONS=on: private memory moves to shared pages, and back. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>

#include "common.h"

#define CASE(title) TEST(moves, title, 2, .weft_only = true)

static struct node *start(void)
{
#ifdef __SANITIZE_THREAD__
	test_skip("the sanitizer has a thread");
#endif
	return sharing_start("on");
}

/* Whether the kernel lists the mapping at that address as shared. */
static bool is_shared(const void *address)
{
	FILE *maps = fopen("/proc/self/maps", "re");
	char line[512], *rest = line;

	CHECK(maps);
	while (fgets(line, sizeof(line), maps) &&
	       strtoull(strchr(line, '-') + 1, &rest, 16) <= (uintptr_t)address)
		continue;
	fclose(maps);
	return rest[4] == 's';
}

static size_t resident_pages(char *memory, size_t size)
{
	unsigned char *present = test_alloc(size / PAGE);
	size_t count = 0;

	OK(mincore(memory, size, present));
	for (size_t i = 0; i < size / PAGE; i++)
		count += present[i] & 1;
	return count;
}

/* What free() and realloc() may do to memory that is the process's again. */
static void check_private(char *memory, size_t size)
{
	CHECK(!is_shared(memory));
	memory = mremap(memory, size, 2 * size, MREMAP_MAYMOVE);
	CHECK(memory != MAP_FAILED);
	EQUAL(memory[2 * size - 1], 0);
	OK(madvise(memory, size, MADV_DONTNEED));
	EQUAL(buffer_word(memory + 8), 0);
}

CASE(there_and_back)
{
	const size_t size = 200 * MIB;
	struct node *node = start();
	char *memory = map_memory(size, MAP_PRIVATE, -1);
	struct region *region;

	madvise(memory, size, MADV_NOHUGEPAGE);
	memory[0] = 1;
	memory[100 * MIB] = 2;
	memory[size - 1] = 3;
	region = expose(node, memory + 8, size - 16);
	CHECK(is_mapped(node, region));
	CHECK(resident_pages(memory, size) <= 8);
	test_close(&region->mr->fid);
	CHECK(resident_pages(memory, size) <= 8);
	CHECK(memory[0] == 1 && memory[100 * MIB] == 2 &&
	      memory[size - 1] == 3);
	EQUAL(buffer_word(memory + 8), ADDITIONS);
	check_private(memory, size);
}

CASE(static_and_malloc)
{
	static uint64_t data[2048] = {5, [2047] = 7};
	struct node *node = start();
	uint64_t *block = calloc(1, MIB);
	struct region *first = expose(node, (char *)data, sizeof(data));
	struct region *second = expose(node, (char *)block, MIB);

	CHECK(is_mapped(node, first));
	CHECK(is_mapped(node, second));
	test_close(&first->mr->fid);
	test_close(&second->mr->fid);
	CHECK(!is_shared(data) && !is_shared(block));
	CHECK(data[0] == 5 + ADDITIONS && data[2047] == 7);
	free(block);
}

/* The pages go back when the last region on them closes. */
CASE(region_within)
{
	struct node *node = start();
	char *memory = map_memory(MIB, MAP_PRIVATE, -1);
	struct region *outer = expose(node, memory, MIB);
	struct region *inner = expose(node, memory + 8, 8);

	CHECK(is_mapped(node, inner));
	test_close(&outer->mr->fid);
	CHECK(is_mapped(node, inner));
	test_close(&inner->mr->fid);
	check_private(memory, MIB);
}

struct writer {
	pthread_t thread;
	char *memory;
	_Atomic uint64_t passes;
	atomic_bool stop;
};

static _Atomic uint64_t *last_word(char *memory, size_t page)
{
	return (_Atomic uint64_t *)(void *)(memory + (page + 1) * PAGE) - 1;
}

static void *write_pages(void *argument)
{
	struct writer *writer = argument;

	for (; !writer->stop; writer->passes++)
		for (size_t page = 0; page < MIB / PAGE; page++)
			++*last_word(writer->memory, page);
	return NULL;
}

static void start_writer(struct writer *writer)
{
	unsigned int turns = 0;

	OK(pthread_create(&writer->thread, NULL, write_pages, writer));
	while (!writer->passes)
		test_pause(&turns, "the writer");
}

static void check_writer(struct writer *writer)
{
	writer->stop = true;
	OK(pthread_join(writer->thread, NULL));
	for (size_t page = 0; page < MIB / PAGE; page++)
		EQUAL(*last_word(writer->memory, page), writer->passes);
}

CASE(thread_writes_at_registration)
{
	struct node *node = start();
	struct writer writer = {.memory = map_memory(MIB, MAP_PRIVATE, -1)};
	struct region *region;

	start_writer(&writer);
	region = expose(node, writer.memory, MIB);
	check_writer(&writer);
	CHECK(!is_mapped(node, region));
}

CASE(thread_writes_at_close)
{
	struct node *node = start();
	struct writer writer = {.memory = map_memory(MIB, MAP_PRIVATE, -1)};
	struct region *region = expose(node, writer.memory + 8, MIB - 16);

	CHECK(is_mapped(node, region));
	start_writer(&writer);
	test_close(&region->mr->fid);
	check_writer(&writer);
	EQUAL(buffer_word(region->data), ADDITIONS);
	check_private(writer.memory, MIB);
}

static pthread_t first_thread;

static void *close_alone(void *argument)
{
	struct region *region = argument;

	OK(pthread_join(first_thread, NULL));
	test_sleep(SETTLE);
	test_close(&region->mr->fid);
	EQUAL(buffer_word(region->data), ADDITIONS);
	_exit(0);
}

/* /proc/self lists no mappings once the first thread has exited. */
CASE(first_thread_has_exited)
{
	struct node *node = start();
	struct region *region =
		expose(node, map_memory(MIB, MAP_PRIVATE, -1), MIB);
	pthread_t thread;

	CHECK(is_mapped(node, region));
	first_thread = pthread_self();
	OK(pthread_create(&thread, NULL, close_alone, region));
	pthread_exit(NULL);
}

/* Another endpoint of the process has the same pages mapped a second time. */
CASE(peer_in_the_same_process)
{
	struct node *node = start();
	struct node *second =
		OPEN(.caps = FI_RMA | FI_ATOMIC, .domain_of = node);
	struct node_name name = node_name(node);
	struct writer writer = {.memory = map_memory(MIB, MAP_PRIVATE, -1)};
	struct region *region = expose(node, writer.memory, MIB);

	second->peer[OTHER] = node_insert(second, &name);
	region->at[OTHER] = region->local;
	for (int i = 0; i < ADDITIONS; i++)
		OK(word_op(second, OP_FETCH, region, 0));
	CHECK(counts_to(second, OTHER).native_atomics.operations);
	start_writer(&writer);
	test_close(&region->mr->fid);
	check_writer(&writer);
	EQUAL(buffer_word(writer.memory), ADDITIONS);
}

CASE(forked_child_has_a_copy)
{
	struct node *node = start();
	char *memory = map_memory(16 * MIB, MAP_PRIVATE, -1);
	struct region *region = expose(node, memory, 16 * MIB);
	volatile char *last = memory + 16 * MIB - 1;
	int status;
	pid_t child;

	CHECK(is_mapped(node, region));
	memset(memory + 8, 1, 16 * MIB - 8);
	child = fork();
	if (!child) {
		memory[8] = 3;
		_exit(*last != 1 || is_shared(memory));
	}
	*last = 2;
	EQUAL(waitpid(child, &status, 0), child);
	EQUAL(status, 0);
	EQUAL(memory[8], 1);
	CHECK(is_mapped(node, region));
}

static void check_refused(struct node *node, char *memory, size_t size)
{
	struct region *region = expose(node, memory, size);

	CHECK(!is_shared(memory));
	CHECK(!is_mapped(node, region));
	test_close(&region->mr->fid);
}

CASE(refusals)
{
	struct node *node = start();
	char *memory = map_memory(8 * PAGE, MAP_PRIVATE, -1);
	uint64_t on_stack = 0;
	struct region *neighbour;

	check_refused(node, (char *)&on_stack, sizeof(on_stack));
	if (!mprotect(memory, PAGE, READ_WRITE | PROT_EXEC))
		check_refused(node, memory, PAGE);
	OK(madvise(memory + PAGE, PAGE, MADV_DONTFORK));
	check_refused(node, memory + PAGE, PAGE);
	OK(mprotect(memory + 3 * PAGE, PAGE, PROT_READ));
	check_refused(node, memory + 2 * PAGE, 2 * PAGE);
	OK(munmap(memory + 5 * PAGE, PAGE));
	check_refused(node, memory + 4 * PAGE, 2 * PAGE);

	neighbour = region_register(node, memory + 7 * PAGE, 8, FI_REMOTE_READ);
	region_share(neighbour);
	OK(word_op(node, OP_READ, neighbour, 0));
	job_barrier();
	check_refused(node, memory + 7 * PAGE + 8, 8);
}

CASE(short_lived)
{
	struct node *node = start();
	char *memory = map_memory(PAGE, MAP_PRIVATE, -1);
	bool moved = true;

	for (int i = 0; moved; i++) {
		struct region *region =
			region_register(node, memory, PAGE, REMOTE_ACCESS);

		moved = is_shared(memory);
		CHECK(moved ? i < 100 : i >= 8);
		test_close(&region->mr->fid);
	}
}

/* As in OpenSHMEM, the target sleeps on a counter of its region's writes. */
CASE(writes_are_counted)
{
	enum {
		STREAM = 20000
	};
	struct node *node = start();
	struct region *region =
		expose(node, map_memory(MIB, MAP_PRIVATE, -1), MIB);
	struct fid_cntr *counter = node_new_counter(node);
	uint64_t count = ADDITIONS;

	OK(fi_mr_bind(region->mr, &counter->fid, FI_REMOTE_WRITE));
	CHECK(is_mapped(node, region));
	OK(word_op(node, OP_READ, region, 0));
	EQUAL(word_op(node, OP_WRITE, region, MIB), FI_EACCES);
	job_barrier();
	EQUAL(fi_cntr_read(counter), count);
	for (int i = 0; i < 6; i++) {
		job_barrier();
		if (job_rank == i % 2) {
			OK(fi_cntr_wait(counter, ++count, 10000));
			continue;
		}
		test_sleep(SETTLE);
		OK(word_op(node, OP_WRITE, region, 8));
	}
	for (int i = 0; i < STREAM; i++)
		RETRY(node, fi_inject_write(node->ep, &count, sizeof(count),
					    node->peer[OTHER], 8,
					    region->at[OTHER].key));
	OK(fi_cntr_wait(counter, count + STREAM, 10000));
	RUN(node, OP_ATOMIC, .peer = OTHER, .region = region,
	    .buf = buffer_new(8 * KIB), .len = 8 * KIB, .datatype = FI_UINT64,
	    .atomic = FI_SUM);
	job_barrier();
	EQUAL(counts_to(node, OTHER).emulated_writes.operations, 1);
	test_close(&region->mr->fid);
	EQUAL(fi_cntr_read(counter), count + STREAM + 1);
}
