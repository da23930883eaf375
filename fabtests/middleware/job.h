/* An ordinary MPI program that knows nothing of Weft.  MPI's default error
 * handler ends the job when a call fails. */
#ifndef JOB_H
#define JOB_H

#include <mpi.h>
#include <stdbool.h>
#include <stddef.h>

#define WORLD MPI_COMM_WORLD
#define COUNT(array) (sizeof(array) / sizeof(*(array)))
#define CHECK(condition) check(condition, #condition, __FILE__, __LINE__)

/* The ranks form a ring. */
extern int rank, ranks, left, right;

/* In ints: around the sizes at which Weft or an MPI changes protocol. */
enum {
	LARGEST = 300007
};
#define EACH_SIZE(count)                                                       \
	for (int step = 0, count; ((count) = size_at(step)) >= 0; step++)
int size_at(int step);

void check(bool holds, const char *text, const char *file, int line);

/* Zeroed. */
int *ints(size_t count);
/* Data that depends on the seed and on the place. */
int value(int seed, int index);
void fill(int *data, int count, int seed);
bool filled(const int *data, int count, int seed);

void test_point_to_point(void);
void test_truncation(void);
void test_probe(void);
void test_cancel(void);
void test_many_sends(void);
void test_matched_datatypes(void);
void test_collectives(void);
void test_datatypes(void);
void test_created_window(void);
void test_dynamic_window(void);
void test_summing_window(void);
void test_threads(void);

#endif
