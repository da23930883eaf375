#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "internal.h"

int job_rank;
int job_size;
struct board *board;

void board_conclude(enum verdict verdict, const char *format, ...)
{
	int open = VERDICT_PASS;
	va_list arguments;

	if (!atomic_compare_exchange_strong(&board->verdict, &open, verdict))
		return;
	va_start(arguments, format);
	vsnprintf(board->reason, sizeof(board->reason), format, arguments);
	va_end(arguments);
}

static void meet(bool polling)
{
	unsigned int round, turns = 0;

	node_show_order();
	round = ++board->arrivals[job_rank];
	for (int rank = 0; rank < job_size; rank++) {
		while (board->arrivals[rank] < round && !board->left[rank]) {
			if (polling)
				node_progress(NULL);
			test_pause(&turns, NULL);
		}
	}
	node_show_order();
}

void job_barrier(void)
{
	meet(true);
}

void job_barrier_passive(void)
{
	meet(false);
}

/* After one barrier, a peer's next request could still arrive before we have
 * shown the order of its last. */
void job_show_order(void)
{
#ifdef __SANITIZE_THREAD__
	job_barrier();
	job_barrier();
#endif
}

void job_gather(const void *mine, size_t size, void *all)
{
	CHECK(size <= JOB_SLOT_SIZE);
	memcpy(board->slot[job_rank], mine, size);
	job_barrier();
	for (int rank = 0; rank < job_size; rank++)
		memcpy((char *)all + rank * size, board->slot[rank], size);
	job_barrier();
}

pid_t job_pid(int rank)
{
	return board->pid[rank];
}

void job_excuse(int rank)
{
	board->left[rank] = true;
}
