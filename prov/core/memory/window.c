#include "memory/window.h"

#include <fcntl.h>
#include <linux/close_range.h>
#include <linux/magic.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "base/fork.h"
#include "common/thread.h"
#include "memory/heap.h"

enum {
	/* Neighbouring regions share a window, to spare vm.max_map_count. */
	GRAIN = 16 << 20,
	/* A sparser region is left as it is. */
	FILL_MAX = 64 << 20,
	PAGE_BATCH = 1024,
};

/* Linux 5.14 brought it. */
#ifndef MADV_POPULATE_READ
#define MADV_POPULATE_READ 22
#endif

static bool covers(const struct weft_extent *outer,
		   const struct weft_extent *inner)
{
	uint64_t lead = inner->offset - outer->offset;

	return weft_file_id_equal(outer->file, inner->file) &&
	       !(inner->protection & ~outer->protection) &&
	       lead <= outer->length && inner->length <= outer->length - lead;
}

char *weft_window_find(const struct weft_window *window,
		       const struct weft_extent *wanted)
{
	return covers(&window->extent, wanted)
		       ? window->base + (wanted->offset - window->extent.offset)
		       : NULL;
}

static struct weft_extent extent_of(const struct weft_mapping *mapping)
{
	return (struct weft_extent){mapping->file, mapping->offset,
				    mapping->range.end - mapping->range.start,
				    mapping->protection};
}

static bool holds(const struct weft_mapping *mapping,
		  const struct weft_extent *wanted)
{
	struct weft_extent extent = extent_of(mapping);

	return weft_mapping_shares(mapping, wanted->file) &&
	       covers(&extent, wanted);
}

static bool find_own(const struct weft_extent *wanted,
		     struct weft_mapping *mapping)
{
	struct weft_lines lines;
	const char *line;

	if (!weft_lines_open(&lines, "/proc/self/maps"))
		return false;
	while ((line = weft_lines_next(&lines)) &&
	       !(weft_mapping_parse(line, mapping) && holds(mapping, wanted)))
		continue;
	weft_lines_close(&lines);
	return line;
}

/* A second mapping of the same pages needs no descriptor, and outlasts the
 * first.  The application may replace that meanwhile, hence the second look. */
static bool duplicate_own(struct weft_window *window,
			  const struct weft_extent *wanted)
{
	struct weft_mapping own, copy;

	if (!find_own(wanted, &own))
		return false;
	window->extent = extent_of(&own);
	window->base = mremap((void *)own.range.start, 0, window->extent.length,
			      MREMAP_MAYMOVE);
	if (window->base == MAP_FAILED)
		return false;
	if (weft_mapping_at((uintptr_t)window->base, &copy) &&
	    holds(&copy, &window->extent) &&
	    copy.offset + ((uintptr_t)window->base - copy.range.start) ==
		    own.offset)
		return true;
	weft_window_close(window);
	return false;
}

struct errand {
	struct weft_window *window;
	const struct weft_extent *wanted;
	int path_fd;
	bool unsealed;
	const char *failure;
};

static const char *map_opened(const struct errand *errand, int fd)
{
	const struct weft_extent *wanted = errand->wanted;
	struct weft_extent *extent = &errand->window->extent;
	int seals = fcntl(fd, F_GET_SEALS);
	struct stat status;

	if (!errand->unsealed && (seals < 0 || !(seals & F_SEAL_SHRINK)))
		return "its file could be truncated; see FI_WEFT_SHARE_REGIONS";
	if (fstat(fd, &status))
		return "its file cannot be examined";
	*extent = (struct weft_extent){{status.st_dev, status.st_ino},
				       0,
				       (uint64_t)status.st_size,
				       wanted->protection};
	if (!covers(extent, wanted))
		return "it runs past the end of its file";
	extent->offset = wanted->offset - wanted->offset % GRAIN;
	extent->length =
		weft_min(extent->length - extent->offset,
			 (wanted->offset % GRAIN + wanted->length + GRAIN - 1) /
				 GRAIN * GRAIN);
	errand->window->base = mmap(NULL, extent->length, extent->protection,
				    MAP_SHARED, fd, (off_t)extent->offset);
	return errand->window->base == MAP_FAILED ? "mmap failed" : NULL;
}

/* Closing a descriptor drops the record locks that its table has on the file.
 * So this thread takes a table of its own, an empty one. */
static void *run_errand(void *argument)
{
	struct errand *errand = argument;
	bool writes = errand->wanted->protection & PROT_WRITE;
	char path[32] = "";
	long fd;

	if (syscall(SYS_close_range, 0, ~0U, CLOSE_RANGE_UNSHARE))
		return NULL;
	weft_append(path, sizeof(path), "/proc/self/fd/%d", errand->path_fd);
	/* Whatever wraps open and close knows only the process's table. */
	fd = syscall(SYS_openat, AT_FDCWD, path,
		     (writes ? O_RDWR : O_RDONLY) | O_NONBLOCK);
	if (fd < 0)
		return NULL;
	errand->failure = map_opened(errand, (int)fd);
	syscall(SYS_close, fd);
	return NULL;
}

static const char *map_passed(struct errand errand)
{
	struct statfs system;
	struct stat status;
	pthread_t thread;

	if (fstat(errand.path_fd, &status) || !S_ISREG(status.st_mode) ||
	    !weft_file_id_equal(
		    (struct weft_file_id){status.st_dev, status.st_ino},
		    errand.wanted->file))
		return "its owner has no descriptor or path for its file";
	if (fstatfs(errand.path_fd, &system) || system.f_type != TMPFS_MAGIC)
		return "its file is not in tmpfs";
	errand.failure = "its file cannot be opened";
	if (!weft_thread_start(&thread, run_errand, &errand))
		pthread_join(thread, NULL);
	return errand.failure;
}

const char *weft_window_open(struct weft_window *window,
			     const struct weft_extent *wanted, int path_fd,
			     bool unsealed)
{
	const char *failure = map_passed(
		(struct errand){window, wanted, path_fd, unsealed, NULL});

	if (failure && !duplicate_own(window, wanted))
		return failure;
	window->duplicate = failure;
	madvise(window->base, window->extent.length, MADV_DONTFORK);
	return NULL;
}

void weft_window_close(const struct weft_window *window)
{
	munmap(window->base, window->extent.length);
}

/* The file system of memfds and anonymous shared memory is never full. */
static bool is_unlimited(uint64_t device)
{
	int fd = weft_shared_create(0);
	struct stat status;
	bool same = fd >= 0 && !fstat(fd, &status) && status.st_dev == device;

	weft_fd_close(fd);
	return same;
}

static size_t absent_bytes(char *start, const char *end)
{
	size_t page = (size_t)sysconf(_SC_PAGESIZE), absent = 0;
	unsigned char present[PAGE_BATCH];

	for (size_t count; start < end; start += count * page) {
		count = weft_min((size_t)(end - start) / page, PAGE_BATCH);
		if (mincore(start, count * page, present))
			return SIZE_MAX;
		for (size_t i = 0; i < count; i++)
			absent += present[i] & 1 ? 0 : page;
	}
	return absent;
}

/* Populating fails where an access would raise a signal. */
bool weft_window_fill(const struct weft_window *window,
		      const struct weft_extent *wanted)
{
	char *start = weft_window_find(window, wanted);
	char *end = start + wanted->length;
	size_t absent;

	/* Filling could take the room that the application needs. */
	if (window->duplicate)
		return true;
	weft_heap_round_out(&start, &end);
	if (is_unlimited(wanted->file.device)) {
		start = end - sysconf(_SC_PAGESIZE);
	} else {
		absent = absent_bytes(start, end);
		if (!absent || absent > FILL_MAX)
			return !absent;
	}
	return !madvise(start, (size_t)(end - start), MADV_POPULATE_READ);
}
