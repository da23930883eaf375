/* usage: mpi-job PART... */
#include "job.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int rank, ranks, left, right;

static const struct part {
	const char *name;
	void (*run)(void);
} parts[] = {
	{"point-to-point", test_point_to_point},
	{"truncation", test_truncation},
	{"probe", test_probe},
	{"cancel", test_cancel},
	{"many-sends", test_many_sends},
	{"matched-datatypes", test_matched_datatypes},
	{"collectives", test_collectives},
	{"datatypes", test_datatypes},
	{"created-window", test_created_window},
	{"dynamic-window", test_dynamic_window},
	{"summing-window", test_summing_window},
	{"threads", test_threads},
};

static _Noreturn void fail(const char *file, int line, const char *text)
{
	fprintf(stderr, "rank %d: %s:%d: %s\n", rank, file, line, text);
	MPI_Abort(WORLD, EXIT_FAILURE);
	abort();
}

void check(bool holds, const char *text, const char *file, int line)
{
	if (!holds)
		fail(file, line, text);
}

int size_at(int step)
{
	static const int sizes[] = {0,	  1,	13,    1024,  1025,
				    4097, 8193, 16385, 65537, LARGEST};

	return step < (int)COUNT(sizes) ? sizes[step] : -1;
}

int *ints(size_t count)
{
	int *data = calloc(count + 1, sizeof(*data));

	if (!data)
		fail(__FILE__, __LINE__, "out of memory");
	return data;
}

int value(int seed, int index)
{
	return (int)(((unsigned)seed * 40503U + (unsigned)index * 7U) %
		     1000003U) +
	       1;
}

void fill(int *data, int count, int seed)
{
	for (int i = 0; i < count; i++)
		data[i] = value(seed, i);
}

bool filled(const int *data, int count, int seed)
{
	for (int i = 0; i < count; i++)
		if (data[i] != value(seed, i))
			return false;
	return true;
}

static const struct part *find_part(const char *name)
{
	for (size_t i = 0; i < COUNT(parts); i++)
		if (!strcmp(parts[i].name, name))
			return &parts[i];
	fprintf(stderr, "no part is named '%s'\n", name);
	exit(2);
}

int main(int argc, char **argv)
{
	int level = MPI_THREAD_SINGLE, provided;

	/* Without threads, MPI asks the provider for FI_THREAD_DOMAIN. */
	for (int i = 1; i < argc; i++)
		if (find_part(argv[i])->run == test_threads)
			level = MPI_THREAD_MULTIPLE;
	MPI_Init_thread(NULL, NULL, level, &provided);
	MPI_Comm_rank(WORLD, &rank);
	MPI_Comm_size(WORLD, &ranks);
	CHECK(provided >= level && ranks > 1);
	left = (rank + ranks - 1) % ranks;
	right = (rank + 1) % ranks;

	for (int i = 1; i < argc; i++) {
		find_part(argv[i])->run();
		MPI_Barrier(WORLD);
		if (!rank)
			printf("passed: %s\n", argv[i]);
		fflush(stdout);
	}
	MPI_Finalize();
	return 0;
}
