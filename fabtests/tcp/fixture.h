/* Two interfaces of the tcp transport on the mock core, joined by sockets. */
#ifndef TCP_FIXTURE_H
#define TCP_FIXTURE_H

#include <stdatomic.h>

#include "mock/core.h"

extern struct weft_peer near, far;

/* The transport's system calls, from any thread. */
extern atomic_long writes, reads, epoll_waits;
/* If nonzero, a write takes at most so many bytes. */
extern size_t write_limit;

/* Bytes that the kernel has read from or written to `watched` itself. */
extern const char *watched;
extern size_t watched_size;
extern atomic_size_t watched_bytes;

/* Connects `one` to near's interface and `other` to far's. */
void join(struct weft_peer *one, struct weft_peer *other);
void part(struct weft_peer *side);

int open_pair(void **state);
int close_pair(void **state);

/* Polls both until `far` has all that `near` sent. */
void settle(void);

#endif
