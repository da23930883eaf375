/* What the parts of the harness share with each other. */
#ifndef HARNESS_INTERNAL_H
#define HARNESS_INTERNAL_H

#include <stdatomic.h>

#include "harness.h"

enum {
	REASON_SIZE = 1024
};

enum verdict {
	VERDICT_PASS,
	VERDICT_SKIP,
	VERDICT_FAIL,
};

/* One case's state, in memory that all its processes map. */
struct board {
	atomic_int verdict;
	char reason[REASON_SIZE];
	atomic_uint arrivals[JOB_MAX];
	atomic_bool left[JOB_MAX];
	atomic_int pid[JOB_MAX];
	uint8_t slot[JOB_MAX][JOB_SLOT_SIZE];
	atomic_bool traffic; /* an operation on another process succeeded */
	atomic_ullong operations; /* by Weft's statistics */
};

extern struct board *board;

/* The first verdict other than a pass stands. */
void board_conclude(enum verdict verdict, const char *format, ...)
	__attribute__((format(printf, 2, 3)));

/* Runs this process's part of a case. */
void test_run(const struct test_case *test);
void test_set_variables(void);
bool test_on_main_thread(void);

/* Both leave the outcome on the board. */
void forked_run(const struct test_case *test);
void launched_run(const struct test_case *test);
/* Joins the job of mpirun or the like; false if there is none. */
bool launched_join(void);

/* Fails if a completion is waiting that no operation is owed. */
void node_check_drained(void);
void node_forget(const struct fid *fid);
void node_forget_all(void);

/* Holds what an endpoint prints as it closes; -1 until first needed. */
extern int stats_capture;
int stats_close_endpoint(struct fid *fid);
void stats_forward(int capture);
void stats_reset(void);

#endif
