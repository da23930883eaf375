/*
 * A mapping of part of a file that a peer's application has mapped.
 *
 * An access past the end of a file raises SIGBUS, and so does one to a hole in
 * a full file system.  So the file must be sealed against shrinking, and holes
 * are filled, unless this process has chosen to map those bytes itself.
 */
#ifndef WEFT_MEMORY_WINDOW_H
#define WEFT_MEMORY_WINDOW_H

#include "memory/mappings.h"

/* Some bytes of a file, and what is to be done with them. */
struct weft_extent {
	struct weft_file_id file;
	uint64_t offset, length;
	int protection;
};

struct weft_window {
	struct weft_extent extent;
	char *base;
	bool duplicate; /* of a mapping that the application made */
};

/* Maps at least `wanted`.  `path_fd` may be an O_PATH descriptor of the file.
 * With `unsealed`, any file will do.  Returns NULL, or why it cannot. */
const char *weft_window_open(struct weft_window *window,
			     const struct weft_extent *wanted, int path_fd,
			     bool unsealed);
void weft_window_close(const struct weft_window *window);

/* Where the window has those bytes, or NULL. */
char *weft_window_find(const struct weft_window *window,
		       const struct weft_extent *wanted);
/* Makes sure that the file has pages for bytes that the window has, unless it
 * is a duplicate. */
bool weft_window_fill(const struct weft_window *window,
		      const struct weft_extent *wanted);

#endif
