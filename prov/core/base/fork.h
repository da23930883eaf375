/*
 * What a forked child must not keep.  A socket left open in a child would hide
 * its parent's death from the peer.
 */
#ifndef WEFT_BASE_FORK_H
#define WEFT_BASE_FORK_H

#include "base/common.h"

/* Has `fd` closed in forked children.  Returns it, or -1 with errno set if it
 * was -1 or had to be closed for want of memory. */
int weft_fd_adopt(int fd);
/* Closes an adopted descriptor, if it is not -1. */
void weft_fd_close(int fd);

/* Differs between a process and its children.  An object made under another
 * value is the parent's. */
unsigned int weft_fork_generation(void);

#endif
