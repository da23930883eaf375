#include "memory/move.h"

#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/fork.h"
#include "memory/heap.h"

/* The file is sparse, and far longer than the pages, since mremap may grow
 * their mapping. */
#define FILE_SIZE ((size_t)1 << 46)
/* In /proc/self/pagemap: the page is present, or swapped out. */
#define PAGE_IN_USE (UINT64_C(3) << 62)
#define READ_WRITE (PROT_READ | PROT_WRITE)

/* Linux 5.14 brought it. */
#ifndef MADV_POPULATE_WRITE
#define MADV_POPULATE_WRITE 23
#endif

enum {
	/* At most this much exists twice while it moves. */
	STEP = 64 << 20,
	PAGE_BATCH = 512,
};

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static struct weft_moves moves;
/* A forked child closes it once it has its copies. */
static int copied[2] = {-1, -1};
/* Descriptors to give up for that pipe, or to read /proc, at the limit. */
static int reserve[2] = {-1, -1};

static void free_reserve(void)
{
	for (size_t i = 0; i < weft_count(reserve); i++) {
		if (reserve[i] >= 0)
			close(reserve[i]);
		reserve[i] = -1;
	}
}

static bool keep_reserve(void)
{
	free_reserve();
	for (size_t i = 0; !LIST_EMPTY(&moves) && i < weft_count(reserve); i++)
		reserve[i] = eventfd(0, EFD_CLOEXEC);
	return reserve[1] >= 0;
}

static size_t size_of(struct weft_interval range)
{
	return range.end - range.start;
}

/* No thread but the caller has a stack that a region could be on. */
static bool is_stack(const struct weft_mapping *mapping)
{
	uintptr_t here = (uintptr_t)__builtin_frame_address(0);

	return !strcmp(mapping->name, "[stack]") ||
	       weft_interval_covers(mapping->range,
				    (struct weft_interval){here, here});
}

static const char *check_mapping(const struct weft_mapping *mapping)
{
	if (mapping->shared)
		return "some of its pages are shared already";
	if (mapping->protection != READ_WRITE)
		return "it is executable, or not writable";
	return is_stack(mapping) ? "it is on a stack" : NULL;
}

/* Takes one of the lines about a mapping in /proc/self/smaps. */
static const char *check_detail(const char *line)
{
	static const struct {
		const char *flag, *reason;
	} flags[] = {
		{" lo", "it is locked in memory"},
		{" ht", "it is on hugetlbfs"},
		{" gd", "it is on a stack"},
		{" io", "it is a device's memory"},
		{" pf", "it is a device's memory"},
		{" mm", "it is a device's memory"},
		{" dc", "it has MADV_DONTFORK"},
		{" wf", "it has MADV_WIPEONFORK"},
		{" um", "a userfaultfd fills it"},
		{" sl", "it is sealed"},
		{" mt", "it has memory tags"},
	};

	if (!strncmp(line, "ProtectionKey:", 14) &&
	    strtoul(line + 14, NULL, 10))
		return "it has a protection key";
	if (strncmp(line, "VmFlags:", 8) != 0)
		return NULL;
	for (size_t i = 0; i < weft_count(flags); i++)
		if (strstr(line, flags[i].flag))
			return flags[i].reason;
	return NULL;
}

const char *weft_move_check(struct weft_interval pages)
{
	struct weft_mapping mapping;
	const char *reason = NULL, *line;
	uintptr_t reached = pages.start;
	struct weft_lines lines;
	bool inside = false;

	if (!weft_lines_open(&lines, "/proc/self/smaps"))
		return "/proc/self/smaps cannot be read";
	while (!reason && (line = weft_lines_next(&lines))) {
		if (!weft_mapping_parse(line, &mapping)) {
			reason = inside ? check_detail(line) : NULL;
			continue;
		}
		if (reached >= pages.end || mapping.range.start > reached)
			break;
		inside = mapping.range.end > reached;
		if (inside) {
			reason = check_mapping(&mapping);
			reached = mapping.range.end;
		}
	}
	weft_lines_close(&lines);
	return reason || reached >= pages.end ? reason : "it is not all mapped";
}

/* Whatever wraps the C library's calls might write to the pages, or object to
 * their neighbours being read.  Hence the raw calls here and below. */
static bool store(const struct weft_moved *move, uintptr_t start, uintptr_t end)
{
	for (ssize_t done; start < end; start += (size_t)done) {
		done = syscall(SYS_pwrite64, move->fd, start, end - start,
			       (off_t)(start - move->pages.start));
		if (done <= 0)
			return false;
	}
	return true;
}

/* An anonymous page that was never touched stays a hole. */
static bool store_used(const struct weft_moved *move, struct weft_interval part,
		       int pagemap)
{
	size_t page = (size_t)sysconf(_SC_PAGESIZE), count;
	uintptr_t run = part.start, at = part.start;
	uint64_t entries[PAGE_BATCH];

	while (at < part.end) {
		count = weft_min((part.end - at) / page, PAGE_BATCH);
		if (pread(pagemap, entries, count * sizeof(*entries),
			  (off_t)(at / page * sizeof(*entries))) !=
		    (ssize_t)(count * sizeof(*entries)))
			return false;
		for (size_t i = 0; i < count; i++, at += page) {
			if (entries[i] & PAGE_IN_USE)
				continue;
			if (!store(move, run, at))
				return false;
			run = at + page;
		}
	}
	return store(move, run, at);
}

/* From the copy to the mmap, this thread writes only to its stack. */
static bool move_pages(const struct weft_moved *move, int pagemap)
{
	struct weft_interval part = {.end = move->pages.start};
	struct weft_mapping mapping;

	while (part.end < move->pages.end) {
		part.start = part.end;
		if (!weft_mapping_at(part.start, &mapping))
			return false;
		part.end =
			weft_min(weft_min(mapping.range.end, move->pages.end),
				 part.start + STEP);
		if (!(mapping.file.inode ? store(move, part.start, part.end)
					 : store_used(move, part, pagemap)) ||
		    syscall(SYS_mmap, part.start, size_of(part), READ_WRITE,
			    MAP_SHARED | MAP_FIXED, move->fd,
			    (off_t)(part.start - move->pages.start)) == -1)
			return false;
	}
	return true;
}

/* Steps `data` on to the next part of the file that is no hole, up to `end`. */
static bool next_data(int fd, struct weft_interval *data, uint64_t end)
{
	off_t start = lseek(fd, (off_t)data->end, SEEK_DATA);

	if (start < 0 || (uint64_t)start >= end)
		return false;
	*data = (struct weft_interval){
		(uintptr_t)start,
		weft_min((uint64_t)lseek(fd, start, SEEK_HOLE), end)};
	return true;
}

static bool load(int fd, char *to, struct weft_interval data)
{
	for (ssize_t done; data.start < data.end; to += done) {
		done = pread(fd, to, size_of(data), (off_t)data.start);
		if (done <= 0)
			return false;
		data.start += (size_t)done;
	}
	return true;
}

static bool make_anonymous(int fd, const struct weft_mapping *mapping)
{
	size_t size = size_of(mapping->range);
	struct weft_interval data = {.end = mapping->offset};
	char *copy = mmap(NULL, size, READ_WRITE,
			  MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
	bool done = true;

	if (copy == MAP_FAILED)
		return false;
	while (done && next_data(fd, &data, mapping->offset + size))
		done = load(fd, copy + (data.start - mapping->offset), data);
	if (done && !mprotect(copy, size, mapping->protection) &&
	    mremap(copy, size, size, MREMAP_MAYMOVE | MREMAP_FIXED,
		   mapping->range.start) != MAP_FAILED)
		return true;
	munmap(copy, size);
	return false;
}

/* A private mapping of the file replaces the shared one in a step, and the
 * kernel then copies each page, so no thread's write is lost.  Returns whether
 * it has them all. */
static bool make_private(int fd, const struct weft_mapping *mapping)
{
	size_t size = size_of(mapping->range);
	struct weft_interval data = {.end = mapping->offset};
	char *base = (char *)mapping->range.start;
	bool done = mmap(base, size, mapping->protection,
			 MAP_PRIVATE | MAP_FIXED | MAP_NORESERVE, fd,
			 (off_t)mapping->offset) != MAP_FAILED;

	while (done && next_data(fd, &data, mapping->offset + size))
		done = !madvise(base + (data.start - mapping->offset),
				size_of(data), MADV_POPULATE_WRITE);
	return done;
}

/* Makes private the file's mappings that are where the move left them, or all.
 * Returns their size, or SIZE_MAX if some still need the file's pages. */
static size_t restore_some(const struct weft_moved *move, bool alone, bool all)
{
	struct weft_mapping mapping;
	struct weft_lines lines;
	bool done = true;
	size_t size = 0;

	/* /proc/self lists nothing once the first thread has exited. */
	if (!weft_lines_open(&lines, "/proc/thread-self/maps"))
		return SIZE_MAX;
	for (const char *line; (line = weft_lines_next(&lines));) {
		if (!weft_mapping_parse(line, &mapping) ||
		    !weft_mapping_shares(&mapping, move->file) ||
		    !(all || mapping.range.start - mapping.offset ==
				     move->pages.start))
			continue;
		done &= (alone && make_anonymous(move->fd, &mapping)) ||
			make_private(move->fd, &mapping);
		size += size_of(mapping.range);
	}
	weft_lines_close(&lines);
	return done ? size : SIZE_MAX;
}

/* If pages are missing, the application may have moved them.  Otherwise any
 * other mapping is that of a peer in this process.  Returns whether the file's
 * pages are needed no more. */
static bool restore(const struct weft_moved *move, bool alone)
{
	size_t size = restore_some(move, alone, false);

	if (size < size_of(move->pages))
		size = restore_some(move, alone, true);
	return size != SIZE_MAX;
}

static sigset_t block_signals(void)
{
	sigset_t all, before;

	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);
	return before;
}

void weft_move_out(struct weft_moved *move, bool alone)
{
	sigset_t before = block_signals();

	free_reserve();
	/* Discarded pages of a private mapping then read as zeros again. */
	if (restore(move, alone))
		fallocate(move->fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
			  0, (off_t)FILE_SIZE);
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	LIST_REMOVE(move, link);
	weft_fd_close(move->fd);
	free(move);
	keep_reserve();
}

struct weft_moved *weft_move_in(struct weft_interval pages)
{
	struct weft_moved *move = calloc(1, sizeof(*move));
	struct stat status;
	int pagemap, error;
	sigset_t before;
	bool done;

	if (!move)
		return NULL;
	move->pages = pages;
	move->fd = weft_shared_create(FILE_SIZE);
	if (move->fd < 0 || fstat(move->fd, &status)) {
		weft_fd_close(move->fd);
		free(move);
		return NULL;
	}
	move->file = (struct weft_file_id){status.st_dev, status.st_ino};
	LIST_INSERT_HEAD(&moves, move, link);
	pagemap = open("/proc/self/pagemap", O_RDONLY | O_CLOEXEC);
	before = block_signals();
	done = pagemap >= 0 && keep_reserve() && move_pages(move, pagemap);
	error = errno;
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	if (pagemap >= 0)
		close(pagemap);
	if (done)
		return move;
	weft_move_out(move, true);
	errno = error;
	return NULL;
}

static void before_fork(void)
{
	pthread_mutex_lock(&mutex);
	free_reserve();
	if (LIST_EMPTY(&moves) || pipe2(copied, O_CLOEXEC))
		copied[0] = copied[1] = -1;
}

/* What this thread writes after fork must not reach the child's copy. */
static void in_parent(void)
{
	int error = errno;
	char byte;

	if (copied[0] >= 0) {
		close(copied[1]);
		while (read(copied[0], &byte, 1) < 0 && errno == EINTR)
			continue;
		close(copied[0]);
	}
	keep_reserve();
	pthread_mutex_unlock(&mutex);
	errno = error;
}

static void in_child(void)
{
	sigset_t before = block_signals();
	struct weft_moved *move;

	if (copied[0] >= 0)
		close(copied[0]);
	LIST_FOREACH(move, &moves, link)
		restore(move, true);
	if (copied[1] >= 0)
		close(copied[1]);
	LIST_INIT(&moves);
	pthread_mutex_init(&mutex, NULL);
	pthread_sigmask(SIG_SETMASK, &before, NULL);
}

static void watch_fork(void)
{
	weft_fork_run_first(in_child);
	pthread_atfork(before_fork, in_parent, NULL);
}

struct weft_moves *weft_moves_lock(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, watch_fork);
	pthread_mutex_lock(&mutex);
	return &moves;
}

void weft_moves_unlock(void)
{
	pthread_mutex_unlock(&mutex);
}
