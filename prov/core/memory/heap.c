#include "memory/heap.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/fork.h"
#include "base/log.h"
#include "common/memfd.h"

/* Each segment holds a descriptor, so blocks share large sparse ones. */
enum {
	FIRST_SEGMENT = 4 << 20,
	LARGEST_SHARED_SEGMENT = 1 << 30
};

/* Kept apart from the memory, which peers can overwrite. */
struct weft_block {
	size_t offset, size;
	bool used;
	TAILQ_ENTRY(weft_block) link; /* by offset */
	LIST_ENTRY(weft_block) free_link;
	UT_hash_handle hh;
};

struct weft_segment {
	char *base;
	size_t size;
	int fd;
	bool *unshared; /* by page, or NULL if none is */
	TAILQ_HEAD(weft_blocks, weft_block) blocks;
	LIST_HEAD(, weft_block) free; /* their memory is zeroed */
	struct weft_block *used;      /* by offset */
	LIST_ENTRY(weft_segment) link;
};

static size_t page_size(void)
{
	return (size_t)sysconf(_SC_PAGESIZE);
}

static size_t round_up(size_t size, size_t unit)
{
	return (size + unit - 1) & ~(unit - 1);
}

int weft_shared_create(size_t size)
{
	return weft_fd_adopt(weft_memfd_create("weft", size));
}

void *weft_shared_map(int fd, uint64_t offset, size_t length, void *at)
{
	size_t lead = offset % page_size();
	int64_t size = weft_memfd_size(fd);
	char *base;

	if (size < 0 || offset > (uint64_t)size ||
	    length > (uint64_t)size - offset) {
		errno = EINVAL;
		return NULL;
	}
	/* A hint is taken exactly when the range is free. */
	base = mmap(at, lead + length, PROT_READ | PROT_WRITE, MAP_SHARED, fd,
		    (off_t)(offset - lead));
	if (base == MAP_FAILED)
		return NULL;
	if (at && base != at) {
		munmap(base, lead + length);
		errno = EADDRINUSE;
		return NULL;
	}
	madvise(base, lead + length, MADV_DONTFORK);
	return base + lead;
}

void weft_shared_unmap(void *base, size_t length)
{
	size_t lead = (uintptr_t)base % page_size();

	munmap((char *)base - lead, lead + length);
}

static void segment_free(struct weft_segment *segment)
{
	struct weft_block *block, *next;

	HASH_CLEAR(hh, segment->used);
	for (block = TAILQ_FIRST(&segment->blocks); block; block = next) {
		next = TAILQ_NEXT(block, link);
		free(block);
	}
	if (segment->base)
		weft_shared_unmap(segment->base, segment->size);
	weft_fd_close(segment->fd);
	LIST_REMOVE(segment, link);
	free(segment->unshared);
	free(segment);
}

static struct weft_segment *segment_new(struct weft_heap *heap, size_t size,
					void *at)
{
	struct weft_segment *segment = calloc(1, sizeof(*segment));
	struct weft_block *all = calloc(1, sizeof(*all));
	int error;

	if (!segment || !all) {
		free(segment);
		free(all);
		return NULL;
	}
	all->size = segment->size = size;
	TAILQ_INIT(&segment->blocks);
	TAILQ_INSERT_HEAD(&segment->blocks, all, link);
	LIST_INSERT_HEAD(&segment->free, all, free_link);
	LIST_INSERT_HEAD(&heap->segments, segment, link);
	segment->fd = weft_shared_create(size);
	if (segment->fd >= 0)
		segment->base = weft_shared_map(segment->fd, 0, size, at);
	if (segment->base)
		return segment;
	error = errno;
	segment_free(segment);
	errno = error;
	return NULL;
}

/* Cuts a free block in two, and returns the second. */
static struct weft_block *split(struct weft_segment *segment,
				struct weft_block *block, size_t size)
{
	struct weft_block *rest = calloc(1, sizeof(*rest));

	if (!rest)
		return NULL;
	rest->offset = block->offset + size;
	rest->size = block->size - size;
	block->size = size;
	TAILQ_INSERT_AFTER(&segment->blocks, block, rest, link);
	LIST_INSERT_HEAD(&segment->free, rest, free_link);
	return rest;
}

static void *carve(struct weft_segment *segment, size_t size)
{
	size_t alignment = size >= page_size() ? page_size() : WEFT_CACHE_LINE;
	struct weft_block *block;
	size_t gap = 0;

	LIST_FOREACH(block, &segment->free, free_link) {
		gap = round_up(block->offset, alignment) - block->offset;
		if (block->size >= gap + size)
			break;
	}
	if (block && gap)
		block = split(segment, block, gap);
	if (!block || (block->size > size && !split(segment, block, size)))
		return NULL;
	HASH_ADD(hh, segment->used, offset, sizeof(block->offset), block);
	if (!block->hh.tbl)
		return NULL;
	block->used = true;
	LIST_REMOVE(block, free_link);
	return segment->base + block->offset;
}

static void *allocate(struct weft_heap *heap, size_t size, void *at)
{
	size_t total = FIRST_SEGMENT;
	struct weft_segment *segment;
	void *memory;

	LIST_FOREACH(segment, &heap->segments, link) {
		memory = at || segment->unshared ? NULL : carve(segment, size);
		if (memory)
			return memory;
		total += segment->size;
	}
	total = at ? 0 : weft_min(total, LARGEST_SHARED_SEGMENT);
	segment = segment_new(heap,
			      round_up(weft_max(size, total), page_size()), at);
	if (!segment)
		return NULL;
	/* One at a chosen address takes its segment whole, so that freeing it
	 * frees the address. */
	memory = carve(segment, at ? segment->size : size);
	if (!memory) {
		segment_free(segment);
		errno = ENOMEM;
	}
	return memory;
}

int weft_heap_alloc(struct weft_heap *heap, size_t size, void *at,
		    void **memory, char *why)
{
	/* Shared pages are not reserved, so asking for too many would end in a
	 * signal at first touch. */
	size_t most = (size_t)sysconf(_SC_PHYS_PAGES) * page_size();
	void *got;

	if (!size || size > most)
		return weft_explain(why, size ? -FI_ENOMEM : -FI_EINVAL,
				    "cannot allocate %zu bytes: the size must "
				    "be from 1 to this host's %zu",
				    size, most);
	pthread_mutex_lock(&heap->mutex);
	got = allocate(heap, round_up(size, WEFT_CACHE_LINE), at);
	pthread_mutex_unlock(&heap->mutex);
	if (!got)
		return weft_explain_memory(why, "allocate shared memory");
	*memory = got;
	return 0;
}

static struct weft_segment *segment_of(struct weft_heap *heap, const void *base,
				       size_t length)
{
	struct weft_segment *segment;

	LIST_FOREACH(segment, &heap->segments, link) {
		size_t offset = (uintptr_t)base - (uintptr_t)segment->base;

		if (offset < segment->size && length <= segment->size - offset)
			break;
	}
	return segment;
}

/* Zeroes a block, and gives its whole pages back to the kernel. */
static void wipe(struct weft_segment *segment, const struct weft_block *block)
{
	if (block->size < page_size() ||
	    fallocate(segment->fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
		      (off_t)block->offset, (off_t)block->size))
		memset(segment->base + block->offset, 0, block->size);
}

static void merge(struct weft_segment *segment, struct weft_block *first,
		  struct weft_block *second)
{
	if (!first || !second || first->used || second->used)
		return;
	first->size += second->size;
	TAILQ_REMOVE(&segment->blocks, second, link);
	LIST_REMOVE(second, free_link);
	free(second);
}

int weft_heap_free(struct weft_heap *heap, void *memory)
{
	struct weft_block *block = NULL;
	struct weft_segment *segment;
	int ret = -FI_EINVAL;

	pthread_mutex_lock(&heap->mutex);
	segment = segment_of(heap, memory, 0);
	if (segment) {
		size_t offset = (size_t)((char *)memory - segment->base);

		HASH_FIND(hh, segment->used, &offset, sizeof(offset), block);
	}
	if (block) {
		HASH_DEL(segment->used, block);
		wipe(segment, block);
		block->used = false;
		LIST_INSERT_HEAD(&segment->free, block, free_link);
		merge(segment, block, TAILQ_NEXT(block, link));
		merge(segment, TAILQ_PREV(block, weft_blocks, link), block);
		if (!segment->used)
			segment_free(segment);
		ret = 0;
	}
	pthread_mutex_unlock(&heap->mutex);
	return ret;
}

static bool is_shared(const struct weft_segment *segment, const char *base,
		      size_t length)
{
	size_t offset = (size_t)(base - segment->base), page = page_size();

	for (size_t i = offset / page;
	     segment->unshared && i * page < offset + length; i++)
		if (segment->unshared[i])
			return false;
	return true;
}

void weft_heap_round_out(char **start, char **end)
{
	*start -= (uintptr_t)*start % page_size();
	*end += -(uintptr_t)*end % page_size();
}

/* A private mapping of the file takes the place of the shared one in a step,
 * and writing to a page then makes the kernel copy it. */
static bool unshare_pages(struct weft_segment *segment, size_t first,
			  size_t count)
{
	size_t page = page_size();
	char *base = segment->base + first * page;

	if (mmap(base, count * page, PROT_READ | PROT_WRITE,
		 MAP_PRIVATE | MAP_FIXED, segment->fd,
		 (off_t)(first * page)) == MAP_FAILED)
		return false;
	madvise(base, count * page, MADV_DONTFORK);
	for (size_t i = 0; i < count; i++) {
		atomic_uchar *byte = (atomic_uchar *)(base + i * page);
		unsigned char same = *byte;

		/* A compiler may turn adding 0 into a mere read. */
		while (!atomic_compare_exchange_weak(byte, &same, same))
			continue;
		segment->unshared[first + i] = true;
	}
	return true;
}

static bool unshare_range(struct weft_segment *segment, size_t first,
			  size_t end)
{
	if (!segment->unshared)
		segment->unshared =
			calloc(segment->size / page_size(), sizeof(bool));
	if (!segment->unshared)
		return false;
	/* Mapping a page again would discard what was written since. */
	for (size_t next; first < end; first = next + 1) {
		for (next = first; next < end && !segment->unshared[next];)
			next++;
		if (next > first &&
		    !unshare_pages(segment, first, next - first))
			return false;
	}
	return true;
}

int weft_heap_unshare(struct weft_heap *heap, char *start, const char *end)
{
	struct weft_segment *segment;
	bool done;

	pthread_mutex_lock(&heap->mutex);
	segment = segment_of(heap, start, (size_t)(end - start));
	done = !segment ||
	       unshare_range(segment,
			     (size_t)(start - segment->base) / page_size(),
			     (size_t)(end - segment->base) / page_size());
	pthread_mutex_unlock(&heap->mutex);
	return done ? 0 : -FI_ENOMEM;
}

int weft_heap_share(struct weft_heap *heap, const void *base, size_t length,
		    uint64_t *offset)
{
	struct weft_segment *segment;
	int fd = -1;

	pthread_mutex_lock(&heap->mutex);
	segment = segment_of(heap, base, length);
	if (segment && is_shared(segment, base, length)) {
		*offset = (uint64_t)((const char *)base - segment->base);
		fd = weft_fd_adopt(fcntl(segment->fd, F_DUPFD_CLOEXEC, 0));
	}
	pthread_mutex_unlock(&heap->mutex);
	return fd;
}

void weft_heap_init(struct weft_heap *heap)
{
	LIST_INIT(&heap->segments);
	pthread_mutex_init(&heap->mutex, NULL);
}

void weft_heap_destroy(struct weft_heap *heap)
{
	struct weft_segment *segment, *next;

	for (segment = LIST_FIRST(&heap->segments); segment; segment = next) {
		next = LIST_NEXT(segment, link);
		segment_free(segment);
	}
	pthread_mutex_destroy(&heap->mutex);
}
