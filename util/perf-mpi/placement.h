/*
 * Where the cores of ranks 0 and 1 lie, told by the time that a cache line
 * takes between them.  The names and limits are weft-perf's.
 */
#ifndef WEFT_PERF_MPI_PLACEMENT_H
#define WEFT_PERF_MPI_PLACEMENT_H

#include <mpi.h>
#include <sched.h>
#include <stdatomic.h>

enum {
	PLACEMENTS = 4,
	PLACEMENT_MIXED = PLACEMENTS - 1,
	PLACEMENT_WORDS = 16384,
};

static const char *const placement_names[] = {"core", "cache", "apart",
					      "mixed"};

static MPI_Win placement_window;
static atomic_long *placement_words;

/* Collective.  The ranks share a host. */
static void placement_open(void)
{
	MPI_Aint size;
	int unit;

	MPI_Win_allocate_shared(PLACEMENT_WORDS * sizeof(long), 1,
				MPI_INFO_NULL, MPI_COMM_WORLD, &placement_words,
				&placement_window);
	for (int i = 0; i < PLACEMENT_WORDS; i++)
		placement_words[i] = 0;
	MPI_Win_shared_query(placement_window, 0, &size, &unit,
			     &placement_words);
	MPI_Barrier(MPI_COMM_WORLD);
}

static void placement_close(void)
{
	MPI_Win_free(&placement_window);
}

/* Each rank writes a ring of lines in its own half. */
static atomic_long *placement_line(long turn)
{
	const long half = PLACEMENT_WORDS / 2;

	return placement_words + turn % 2 * half + turn / 2 * 8 % half;
}

/* Collective: nanoseconds one way, in the best of a few batches. */
static double placement_probe(int rank)
{
	const int batches = 5, trips = 128;
	static long turn;
	double best = 1;

	for (int batch = 0; rank < 2 && batch < batches; batch++) {
		double began = MPI_Wtime(), each;

		for (int trip = 0; trip < trips; trip++, turn += 2) {
			for (long spins = 1;
			     *placement_line(turn + rank) != turn + rank;)
				if (!(spins++ % 100000))
					sched_yield();
			atomic_store_explicit(placement_line(turn + rank + 1),
					      turn + rank + 1,
					      memory_order_relaxed);
		}
		each = (MPI_Wtime() - began) / (2 * trips);
		best = each < best ? each : best;
	}
	MPI_Bcast(&best, 1, MPI_DOUBLE, 0, MPI_COMM_WORLD);
	return best * 1e9;
}

/* An index of placement_names, from the probes around a sample. */
static int placement_of(double before, double after)
{
	double mean = (before + after) / 2;

	if (before > 1.5 * after || after > 1.5 * before)
		return PLACEMENT_MIXED;
	return (mean >= 45) + (mean >= 160);
}

#endif
