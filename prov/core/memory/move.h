/*
 * Moving private pages onto a memfd at the same address, and back.
 *
 * A move copies the pages and then replaces the mapping, so a write in between
 * would be lost.  The caller must know that nothing else can write: no thread,
 * no other process and no device.
 */
#ifndef WEFT_MEMORY_MOVE_H
#define WEFT_MEMORY_MOVE_H

#include "memory/mappings.h"

struct weft_moved {
	struct weft_interval pages;
	struct weft_file_id file;
	int fd;
	bool unwanted; /* its region has closed */
	LIST_ENTRY(weft_moved) link;
};

LIST_HEAD(weft_moves, weft_moved);

/* The process's moves.  The rest is called under this lock.  A forked child
 * gets private copies of their pages. */
struct weft_moves *weft_moves_lock(void);
void weft_moves_unlock(void);

/* Returns NULL, or why these whole pages must stay as they are. */
const char *weft_move_check(struct weft_interval pages);
/* Lists a new move, or returns NULL with errno set and the data intact. */
struct weft_moved *weft_move_in(struct weft_interval pages);
/* Makes the pages private and frees the move.  Unless the caller is `alone`,
 * other threads may be writing, and the pages do not become anonymous. */
void weft_move_out(struct weft_moved *move, bool alone);

#endif
