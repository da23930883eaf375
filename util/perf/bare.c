#include "bare.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <math.h>
#include <stdalign.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/random.h>
#include <sys/uio.h>
#include <unistd.h>

#include "guard.h"
#include "link.h"
#include "options.h"
#include "summary.h"

enum {
	LINE_PAYLOAD = 56,
	LINES = 1024,
	CREDIT_BATCH = LINES / 4,
	CHUNK = 32 << 10,
	CHUNKS = 32,
	LATENCY_BATCHES = 5,
	LATENCY_BATCH = 256,
};

struct line {
	alignas(64) _Atomic uint64_t sequence;
	char payload[LINE_PAYLOAD];
};

/* Processors fetch lines in pairs. */
struct counter {
	alignas(128) _Atomic uint64_t value;
};

/* What one process writes and the other reads. */
struct side {
	alignas(4096) struct line lines[LINES];
	char pool[CHUNKS][CHUNK];
	struct counter lines_read, chunks_done, meetings;
	pid_t pid;
	struct buffers buffers;
};

static struct side *mine, *theirs;
static uint64_t lines_written, lines_read;
static bool may_copy_across;

static void publish(_Atomic uint64_t *word, uint64_t value)
{
	/* Release: pairs with the acquire in await(). */
	atomic_store_explicit(word, value, memory_order_release);
}

static uint64_t await(_Atomic uint64_t *word, uint64_t least)
{
	unsigned int spins = 0;
	uint64_t value;

	while ((value = atomic_load_explicit(word, memory_order_acquire)) <
	       least)
		guard_spin(&spins);
	return value;
}

/* Waits for the other process, and returns the time. */
static uint64_t meet(void)
{
	uint64_t count = mine->meetings.value + 1;

	publish(&mine->meetings.value, count);
	await(&theirs->meetings.value, count);
	return now_ns();
}

static inline void copy_small(void *to, const void *from, size_t size)
{
	if (size == sizeof(uint64_t))
		memcpy(to, from, sizeof(uint64_t));
	else
		memcpy(to, from, size);
}

static inline void write_line(uint64_t sequence, const void *data, size_t size)
{
	struct line *line = &mine->lines[sequence % LINES];

	copy_small(line->payload, data, size);
	publish(&line->sequence, sequence);
}

static inline void read_line(uint64_t sequence, void *data, size_t size)
{
	struct line *line = &theirs->lines[sequence % LINES];

	await(&line->sequence, sequence);
	copy_small(data, line->payload, size);
}

static uint64_t run_ping_pong(const struct buffers *buffers,
			      const struct job *job)
{
	uint64_t began = meet();

	for (size_t left = job->iterations; left; left--) {
		if (leader)
			write_line(++lines_written, buffers->source, job->size);
		read_line(++lines_read, buffers->sink, job->size);
		if (!leader)
			write_line(++lines_written, buffers->source, job->size);
	}
	return now_ns() - began;
}

static void fill_ring(const char *source, size_t size, size_t count)
{
	uint64_t sequence = lines_written;
	uint64_t room_until = sequence + LINES;

	for (lines_written += count; count; count--) {
		if (++sequence > room_until)
			room_until = LINES + await(&theirs->lines_read.value,
						   sequence - LINES);
		write_line(sequence, source, size);
	}
}

static void drain_ring(char *sink, size_t size, size_t count)
{
	uint64_t sequence = lines_read;

	for (lines_read += count; count; count--) {
		read_line(++sequence, sink, size);
		if (sequence % CREDIT_BATCH == 0)
			publish(&mine->lines_read.value, sequence);
	}
}

static uint64_t run_ring(const struct buffers *buffers, const struct job *job)
{
	uint64_t began = meet();

	if (leader)
		fill_ring(buffers->source, job->size, job->iterations);
	else
		drain_ring(buffers->sink, job->size, job->iterations);
	return meet() - began;
}

/* The leader copies chunks into its pool while the follower copies them out. */
static uint64_t run_pool(const struct buffers *buffers, const struct job *job)
{
	uint64_t chunk = mine->chunks_done.value, ready = 0;
	uint64_t lead = leader ? CHUNKS : 0;
	size_t offset = job->offset;
	uint64_t began = meet();

	for (size_t left = job->iterations; left; left--) {
		for (size_t at = 0; at < job->size; at += CHUNK) {
			size_t size = MIN(job->size - at, (size_t)CHUNK);

			if (++chunk > ready + lead)
				ready = await(&theirs->chunks_done.value,
					      chunk - lead);
			if (leader)
				memcpy(mine->pool[chunk % CHUNKS],
				       buffers->source + offset + at, size);
			else
				memcpy(buffers->sink + offset + at,
				       theirs->pool[chunk % CHUNKS], size);
			publish(&mine->chunks_done.value, chunk);
		}
		offset = job_next(job, offset);
	}
	return meet() - began;
}

/* From the leader's source to the follower's sink, by this process. */
static bool copy_across(size_t offset, size_t size)
{
	const struct side *from = leader ? mine : theirs;
	const struct side *to = leader ? theirs : mine;
	const struct iovec source = {from->buffers.source + offset, size};
	const struct iovec sink = {to->buffers.sink + offset, size};

	return (ssize_t)size ==
	       (leader ? process_vm_writev(theirs->pid, &source, 1, &sink, 1, 0)
		       : process_vm_readv(theirs->pid, &sink, 1, &source, 1,
					  0));
}

static uint64_t run_split(const struct buffers *buffers, const struct job *job)
{
	size_t half = job->size / 2, offset = job->offset;
	uint64_t began;

	mine->buffers = *buffers;
	began = meet();
	for (size_t left = job->iterations; left; left--) {
		if (!(leader ? copy_across(offset, half)
			     : copy_across(offset + half, job->size - half)))
			fail("copying between processes: %s", strerror(errno));
		offset = job_next(job, offset);
	}
	return meet() - began;
}

static uint64_t run_memcpy(const struct buffers *buffers, const struct job *job)
{
	uint64_t began = now_ns();

	for (size_t left = leader ? job->iterations : 0; left; left--) {
		memcpy(buffers->sink, buffers->source, job->size);
		/* Keeps the compiler from dropping all copies but one. */
		atomic_signal_fence(memory_order_seq_cst);
	}
	return now_ns() - began;
}

const struct bare_loop bare_ping_pong = {"bare", 1, LINE_PAYLOAD, run_ping_pong,
					 false},
		       bare_ring = {"bare", 1, LINE_PAYLOAD, run_ring, false},
		       bare_pool = {"bare-pool", 4096, SIZE_MAX, run_pool,
				    false},
		       bare_split = {"bare-split", 4096, 1U << 31, run_split,
				     false},
		       bare_memcpy = {"memcpy", 1, SIZE_MAX, run_memcpy, true};

double bare_latency(void)
{
	uint64_t words[2] = {0};
	const struct buffers buffers = {(char *)words, (char *)(words + 1), 8};
	struct job job = {.iterations = LATENCY_BATCH, .size = buffers.size};
	double batches[LATENCY_BATCHES];

	if (!mine)
		return NAN;
	if (options.iterations)
		job.iterations = MIN(job.iterations, options.iterations);
	for (size_t i = 0; i < COUNT(batches); i++)
		batches[i] = (double)run_ping_pong(&buffers, &job) /
			     (double)(2 * job.iterations);
	return median(batches, COUNT(batches));
}

bool bare_available(const struct bare_loop *loop)
{
	if (loop == &bare_socket_ping_pong || loop == &bare_socket_stream)
		return link_is_tcp();
	if (loop == &bare_split)
		return may_copy_across;
	return mine || loop->leader_alone;
}

/* The follower makes the file.  The leader opens it through /proc, and knows
 * by its random name that this is the follower's host. */
static int open_shared_file(size_t size)
{
	struct {
		uint64_t name;
		int32_t pid, fd;
	} file = {.pid = getpid()}, other;
	char path[64], name[64], target[64] = "";

	if (getrandom(&file.name, sizeof(file.name), 0) < 0)
		fail("getrandom: %s", strerror(errno));
	if (!leader) {
		snprintf(name, sizeof(name), "weft-perf-%" PRIx64, file.name);
		file.fd = memfd_create(name, MFD_CLOEXEC);
		if (file.fd < 0 || ftruncate(file.fd, (off_t)size))
			fail("cannot make shared memory: %s", strerror(errno));
	}
	link_swap(&file, &other, sizeof(file));
	if (!leader)
		return file.fd;
	snprintf(path, sizeof(path), "/proc/%d/fd/%d", other.pid, other.fd);
	snprintf(name, sizeof(name), "/memfd:weft-perf-%" PRIx64, other.name);
	if (readlink(path, target, sizeof(target) - 1) < 0 ||
	    strncmp(target, name, strlen(name)) != 0)
		return -1;
	return open(path, O_RDWR | O_CLOEXEC);
}

void bare_init(void)
{
	static char probe[2];
	const size_t size = 2 * sizeof(struct side);
	int fd = open_shared_file(size);

	if (link_agree(fd >= 0)) {
		struct side *sides = mmap(NULL, size, PROT_READ | PROT_WRITE,
					  MAP_SHARED | MAP_POPULATE, fd, 0);

		if (sides == MAP_FAILED)
			fail("mmap: %s", strerror(errno));
		mine = &sides[leader];
		theirs = &sides[!leader];
		mine->pid = getpid();
		mine->buffers = (struct buffers){probe, probe + 1, 1};
		meet();
		may_copy_across = link_agree(theirs->pid && copy_across(0, 1));
	}
	if (fd >= 0)
		close(fd);
}
