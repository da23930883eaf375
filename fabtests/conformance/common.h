/* What the groups of cases have in common. */
#ifndef CONFORMANCE_COMMON_H
#define CONFORMANCE_COMMON_H

#include "harness.h"

/* One size for each way that a payload may travel. */
#define SMALL ((size_t)24)
#define MEDIUM ((size_t)3001)
#define LARGE (300 * KIB + 5)

/* Blank bytes kept around a buffer to catch overruns. */
#define GUARD ((size_t)64)

/* Long enough for something that must not happen to have happened. */
#define SETTLE 0.02

/* The other process of two. */
#define OTHER (1 - job_rank)

/* Both end with SIZE_MAX. */
extern const size_t three_sizes[];
extern const size_t boundary_sizes[];

/* NOLINTBEGIN(bugprone-macro-parentheses): `size` is declared here. */
#define EACH_SIZE(size, sizes)                                                 \
	for (size_t index_ = 0, size; (size = (sizes)[index_]) != SIZE_MAX &&  \
				      (test_note("%zu bytes", size), true);    \
	     index_++)
/* NOLINTEND(bugprone-macro-parentheses) */

/* Makes a call of libfabric's, which must be accepted in the end. */
#define RETRY(node, call)                                                      \
	do {                                                                   \
		ssize_t status_;                                               \
		for (unsigned int turns_ = 0;                                  \
		     (status_ = (call)) == -FI_EAGAIN;                         \
		     test_pause(&turns_, "room for " #call))                   \
			node_progress(node);                                   \
		test_status(#call, AT_LINE(status_), 0);                       \
	} while (0)

/* A message whose payload is the pattern of its tag. */
struct op *send_pattern(struct node *node, enum op_kind kind, int peer,
			uint64_t tag, size_t size);
/* A receive into a new buffer of `size` bytes, followed by a guard. */
struct op *receive_blank(struct node *node, enum op_kind kind, uint64_t tag,
			 size_t size);
/* Waits for a receive, which must hold just what send_pattern sent. */
struct op *expect_pattern(struct op *receive, uint64_t tag, size_t size);

/* Rank 0 sends one tagged message to rank 1. */
void pass_message(struct node *node, uint64_t tag, size_t size);
/* Collective, for two: returns when earlier sends have reached the other. */
void flush_messages(struct node *node);
/* For two: each sends one tagged message, and receives the other's. */
void exchange_message(struct node *sender, struct node *receiver, uint64_t tag,
		      size_t size);

/* Each of a pair calls it: checked messages of both kinds, at three sizes. */
void exercise_messages(struct node *node, int peer);
/* Collective: the same for writes, reads and atomics. */
void exercise_memory(struct node *node, int peer);

#endif
