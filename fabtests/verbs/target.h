/* Registered memory, and puts and gets on it. */
#ifndef VERBS_TARGET_H
#define VERBS_TARGET_H

#include "fixture.h"

struct target {
	uint8_t *base;
	size_t length;
	struct weft_pd *pd;
	struct weft_memory *memory;
	struct weft_key *key;
};

typedef int mover(struct weft_conn *conn, const struct weft_rma *rma);

/* New pages, by system call: at `at`, unless that is NULL. */
uint8_t *map(void *at, size_t length);

/* New memory at the far end, open to the near end.  `reg` needs no base, and a
 * dmabuf of 0 is none. */
struct target target_open_as(struct pair pair, struct weft_reg reg);
/* With every right. */
struct target target_open(struct pair pair, size_t length);
void target_close(struct pair pair, struct target target);

/* Of the start of the target. */
struct weft_rma target_rma(struct target target, void *local, size_t length,
			   struct weft_op *op);
void start(struct pair pair, mover *how, struct target target, void *local,
	   size_t length, struct weft_op *op);
/* Waits for it, and compares the two ends. */
void move(struct pair pair, mover *how, struct target target, void *local,
	  size_t length);
void await(struct pair pair, const struct weft_op *op, int completions);

#endif
