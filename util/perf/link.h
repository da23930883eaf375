/*
 * The socket between the two processes, which few tests use while the
 * clock runs.
 * Both run the same program; the leader times, decides and prints.
 */
#ifndef WEFT_PERF_LINK_H
#define WEFT_PERF_LINK_H

#include <stdbool.h>
#include <stddef.h>
#include <sys/types.h>

extern bool leader;

/* Each of these three makes the link, and returns its descriptor. */
int link_fork(void);
int link_connect(const char *address, double timeout_ns);
int link_accept(const char *address);
void link_close(void);
int link_socket(void);
bool link_is_tcp(void);

/* Gives the follower the leader's data. */
void link_share(void *data, size_t size);
void link_swap(const void *mine, void *theirs, size_t size);
/* Whether both sides say yes. */
bool link_agree(bool yes);
void link_barrier(void);
/* Whether the other process has come to its next barrier, or has ended. */
bool link_has_input(void);

/* A child that dies with its parent. */
pid_t child_fork(void);
/* Fails unless the child ends well. */
void child_wait(pid_t child);

#endif
