/*
 * Work in processes of its own, so that a crash or hang ends nothing else.  The
 * parent must have started no library: CUDA and verbs do not survive a fork.
 */
#ifndef WEFT_INFO_CHILDREN_H
#define WEFT_INFO_CHILDREN_H

#include <stdbool.h>
#include <stddef.h>

/* The failure of a child that has exited, and so may have printed why. */
#define CHILD_ERROR "an error"

struct ending {
	char failure[64]; /* empty if all ended well */
	char log[4096];	  /* the last of what they printed */
};

/* Zeroed memory, in which children leave their results. */
void *children_share(size_t size);
/* Runs `work` in one process or two, which are pair.h's. */
void children_run(int count, void (*work)(void *argument), void *argument,
		  unsigned int timeout, struct ending *ending);

/* The steps of that, for a parent that has more to do meanwhile. */
void children_start(int count, void (*work)(void *argument), void *argument,
		    struct ending *ending);
/* Where the meet_swap of a single child leads. */
int children_socket(void);
/* Returns how many still run, and notes the first that has failed. */
int children_running(struct ending *ending);
/* Returns whether all have ended.  A failure that is new ends the wait. */
bool children_await(double duration, struct ending *ending);
/* Fills in the log as it is so far. */
void children_read_log(struct ending *ending);
/* Kills those that are left, and fills in the log. */
void children_finish(struct ending *ending);

#endif
