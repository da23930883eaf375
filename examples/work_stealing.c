/*
 * mpirun -n 4 work_stealing [--tasks N]
 *
 * Runs every task of an unbalanced tree exactly once.  Each rank works from a
 * private stack and keeps some tasks on a shelf, from which idle ranks steal.
 * A victim takes no part in a theft: it is computing.
 */
#include <err.h>
#include <getopt.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "team.h"

enum {
	SHELF_SIZE = 16,
	BATCH = 32,   /* tasks between two looks at our own shelf */
	EFFORT = 2000 /* steps in a task */
};

/* Task `first`, with the tasks below it in the tree: `count` in all. */
struct task {
	uint32_t first, count;
};

/* The words of `control`, which only atomics touch. */
enum word {
	SHELVED,    /* tasks on the shelf, or TAKEN while a thief reads them */
	UNFINISHED, /* on rank 0, as the rest are: tasks made less tasks run */
	LEDGER_KEY,
	LEDGER_USED,
	WORDS
};
#define TAKEN (-1)

static struct domain domain;
static struct endpoint endpoint;
static struct region control;	      /* allocated by Weft */
static struct task shelf[SHELF_SIZE]; /* memory that exists already */
static struct fid_mr *shelf_mr;

static struct task *stack;
static uint32_t *history; /* the tasks that ran here */
static int64_t depth, ran, unreported, thefts;

static void flush(fi_addr_t peer)
{
	CHECK(endpoint.ops->flush(endpoint.fid, peer));
}

/* *old is there after the next flush. */
static void start_atomic(enum fi_op op, int peer, enum word word,
			 const int64_t *operand, int64_t *old)
{
	START(&endpoint, fi_fetch_atomic(endpoint.fid, operand, 1, NULL, old,
					 NULL, peer, word * sizeof(*old),
					 control.key, FI_INT64, op, NULL));
}

static int64_t atomic(enum fi_op op, int peer, enum word word, int64_t operand)
{
	int64_t old;

	start_atomic(op, peer, word, &operand, &old);
	flush(peer);
	return old;
}

static bool reserve_shelf(int victim, int64_t count)
{
	int64_t taken = TAKEN, old;

	START(&endpoint,
	      fi_compare_atomic(endpoint.fid, &taken, 1, NULL, &count, NULL,
				&old, NULL, victim, SHELVED * sizeof(old),
				control.key, FI_INT64, FI_CSWAP, NULL));
	flush(victim);
	return old == count;
}

/* Looks at all shelves at once, and empties the first that it can have. */
static void steal(void)
{
	int64_t *counts = allocate(ranks * sizeof(*counts));

	for (int victim = 0; victim < ranks; victim++)
		start_atomic(FI_ATOMIC_READ, victim, SHELVED, NULL,
			     &counts[victim]);
	flush(FI_ADDR_UNSPEC);
	for (int i = 0; i < ranks && !depth; i++) {
		int victim = (rank + i) % ranks;

		if (counts[victim] <= 0 ||
		    !reserve_shelf(victim, counts[victim]))
			continue;
		depth = counts[victim];
		START(&endpoint,
		      fi_read(endpoint.fid, stack, depth * sizeof(*stack), NULL,
			      victim, 0, fi_mr_key(shelf_mr), NULL));
		flush(victim);
		atomic(FI_ATOMIC_WRITE, victim, SHELVED, 0);
		thefts += victim != rank;
	}
	free(counts);
}

/* Returns whether any task is unfinished anywhere. */
static bool report(void)
{
	int64_t change = unreported;

	unreported = 0;
	return atomic(FI_SUM, 0, UNFINISHED, change) + change > 0;
}

/* Shelves the oldest tasks, which head the largest subtrees. */
static void offer(int64_t count)
{
	if (!count || atomic(FI_ATOMIC_READ, rank, SHELVED, 0))
		return;
	/* They must be counted before a thief can count them off. */
	report();
	depth -= count;
	memcpy(shelf, stack, count * sizeof(*stack));
	memmove(stack, stack + count, depth * sizeof(*stack));
	atomic(FI_ATOMIC_WRITE, rank, SHELVED, count);
}

static void push(struct task task)
{
	if (task.count) {
		stack[depth++] = task;
		unreported++;
	}
}

/* The result of the work decides how the subtree splits. */
static void run(struct task task)
{
	uint32_t hash = task.first, rest = task.count - 1, left;

	for (int step = 0; step < EFFORT; step++)
		hash = (hash ^ hash >> 15) * 2654435761U + 1;
	left = hash % (rest / 4 + 1);
	push((struct task){task.first + 1 + left, rest - left});
	push((struct task){task.first + 1, left});
	history[ran++] = task.first;
	unreported--;
}

static void work(void)
{
	while (depth || report()) {
		if (!depth) {
			sched_yield();
			steal();
		}
		for (int i = 0; depth && i < BATCH; i++)
			run(stack[--depth]);
		offer(depth / 2 < SHELF_SIZE ? depth / 2 : SHELF_SIZE);
	}
}

/* Rank 0 attaches a ledger, in which each rank puts its history.  Returns the
 * number of tasks that did not run exactly once. */
static size_t audit(size_t tasks)
{
	uint32_t *ledger = allocate(tasks * sizeof(*ledger));
	uint32_t *runs = allocate(tasks * sizeof(*runs));
	struct fid_mr *mr = NULL;
	size_t wrong = 0;
	int64_t key, place;

	if (!rank) {
		CHECK(fi_mr_reg(domain.fid, ledger, tasks * sizeof(*ledger),
				FI_REMOTE_WRITE, 0, 1, 0, &mr, NULL));
		atomic(FI_ATOMIC_WRITE, 0, LEDGER_KEY, (int64_t)fi_mr_key(mr));
	}
	MPI_Barrier(MPI_COMM_WORLD);
	key = atomic(FI_ATOMIC_READ, 0, LEDGER_KEY, 0);
	place = atomic(FI_SUM, 0, LEDGER_USED, ran);
	START(&endpoint, fi_write(endpoint.fid, history, ran * sizeof(*history),
				  NULL, 0, place * sizeof(*ledger), key, NULL));
	flush(0);
	MPI_Barrier(MPI_COMM_WORLD);

	if (mr) {
		place = atomic(FI_ATOMIC_READ, 0, LEDGER_USED, 0);
		for (int64_t i = 0; i < place; i++)
			runs[ledger[i]]++;
		for (size_t task = 0; task < tasks; task++)
			wrong += runs[task] != 1;
		CHECK(fi_close(&mr->fid));
	}
	MPI_Barrier(MPI_COMM_WORLD);
	free(ledger);
	free(runs);
	return wrong;
}

static size_t parse_tasks(int argc, char **argv)
{
	static const struct option options[] = {
		{"tasks", required_argument, NULL, 't'}, {0}};
	size_t tasks = 100000;
	int option;

	while ((option = getopt_long(argc, argv, "", options, NULL)) == 't')
		tasks = parse_number("tasks", optarg, 100000000);
	if (option != -1 || optind < argc)
		errx(EXIT_USAGE, "usage: work_stealing [--tasks N]");
	return tasks;
}

int main(int argc, char **argv)
{
	size_t tasks = parse_tasks(argc, argv), wrong;
	int status;

	team_start();
	domain_open(&domain, FI_THREAD_DOMAIN);
	endpoint_open(&endpoint, &domain);
	endpoint_join(&endpoint);
	control = region_allocate(&domain, WORDS * sizeof(int64_t));
	CHECK(domain.ops->register_symmetric(domain.fid, &team, shelf,
					     sizeof(shelf), FI_REMOTE_READ,
					     &shelf_mr));
	stack = allocate(tasks * sizeof(*stack));
	history = allocate(tasks * sizeof(*history));

	/* Even the root is stolen, from a rank that waits in a barrier. */
	if (!rank) {
		push((struct task){0, (uint32_t)tasks});
		offer(1);
	}
	MPI_Barrier(MPI_COMM_WORLD);
	if (rank == ranks - 1)
		steal();
	MPI_Barrier(MPI_COMM_WORLD);
	work();
	wrong = audit(tasks);
	printf("rank %d ran %lld tasks and stole %lld times\n", rank,
	       (long long)ran, (long long)thefts);

	endpoint_close(&endpoint);
	CHECK(fi_close(&shelf_mr->fid));
	CHECK(fi_close(&control.mr->fid));
	domain_close(&domain);
	free(stack);
	free(history);
	status = team_finish(wrong);
	if (!status && !rank)
		printf("each of %zu tasks ran once\n", tasks);
	return status;
}
