/* Memory that local peers can map. */
#ifndef WEFT_MEMORY_HEAP_H
#define WEFT_MEMORY_HEAP_H

#include <pthread.h>

#include "base/common.h"

struct weft_heap {
	pthread_mutex_t mutex;
	LIST_HEAD(, weft_segment) segments;
};

void weft_heap_init(struct weft_heap *heap);
void weft_heap_destroy(struct weft_heap *heap);

/* Zeroed memory on cache lines of its own.  `at` is NULL, or the page where it
 * must start: -FI_EADDRINUSE if something is there. */
int weft_heap_alloc(struct weft_heap *heap, size_t size, void *at,
		    void **memory, char *why);
int weft_heap_free(struct weft_heap *heap, void *memory);

/* If the range is the heap's, returns a descriptor to close with
 * weft_fd_close, and where in it the range starts.  Otherwise -1. */
int weft_heap_share(struct weft_heap *heap, const void *base, size_t length,
		    uint64_t *offset);

/* Widens a range to whole pages. */
void weft_heap_round_out(char **start, char **end);
/* Replaces whole pages of the heap with private copies, which no peer's mapping
 * reaches.  They are not shared again.  No write of this process is lost. */
int weft_heap_unshare(struct weft_heap *heap, char *start, const char *end);

/* An anonymous file that cannot shrink, to close with weft_fd_close. */
int weft_shared_create(size_t size);
/* Maps a range of such a file, at `at` if that is not NULL.  Returns NULL if it
 * cannot, or if the file could make an access fault. */
void *weft_shared_map(int fd, uint64_t offset, size_t length, void *at);
void weft_shared_unmap(void *base, size_t length);

#endif
