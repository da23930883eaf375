/*
 * What a forked child must not keep.  A socket left open in a child would hide
 * its parent's death from the peer.
 */
#ifndef WEFT_BASE_FORK_H
#define WEFT_BASE_FORK_H

#include "base/common.h"

/* Has the descriptor that `call` makes closed in forked children.  Returns it,
 * or -1 with errno set if it was -1 or had to be closed for want of memory.
 * No thread forks in between, so the call must not block. */
#define weft_fd_adopt(call) (weft_fd_expect(), weft_fd_arrived(call))
void weft_fd_expect(void);
int weft_fd_arrived(int fd);
/* The same for a new pair of non-blocking stream sockets.  Returns 0 or -1. */
int weft_fd_adopt_pair(int *fds);
/* Closes an adopted descriptor, if it is not -1. */
void weft_fd_close(int fd);

/* Has a child call `handler` before it closes those descriptors, or changes
 * anything else of Weft's.  There is one such handler. */
void weft_fork_run_first(void (*handler)(void));

/* Differs between a process and its children.  An object made under another
 * value is the parent's. */
unsigned int weft_fork_generation(void);

#endif
