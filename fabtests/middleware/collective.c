/* Collectives, and derived datatypes. */
#include <stdlib.h>

#include "job.h"

enum {
	BLOCK = 3,
	STRIDE = 5
};

static void broadcast_and_reduce(int count)
{
	int *data = ints((size_t)count), *sum = ints((size_t)count);
	int root = count % ranks;
	MPI_Request request;

	fill(data, count, rank);
	MPI_Iallreduce(data, sum, count, MPI_INT, MPI_SUM, WORLD, &request);
	MPI_Wait(&request, MPI_STATUS_IGNORE);
	MPI_Allreduce(MPI_IN_PLACE, data, count, MPI_INT, MPI_SUM, WORLD);
	for (int i = 0; i < count; i++) {
		int expected = 0;

		for (int peer = 0; peer < ranks; peer++)
			expected += value(peer, i);
		CHECK(sum[i] == expected && data[i] == expected);
	}
	fill(data, count, rank);
	MPI_Bcast(data, count, MPI_INT, root, WORLD);
	CHECK(filled(data, count, root));
	free(data);
	free(sum);
}

static void exchange(int count)
{
	int *out = ints((size_t)count * ranks);
	int *in = ints((size_t)count * ranks);

	for (int peer = 0; peer < ranks; peer++)
		fill(out + peer * count, count, rank * ranks + peer);
	MPI_Alltoall(out, count, MPI_INT, in, count, MPI_INT, WORLD);
	for (int peer = 0; peer < ranks; peer++)
		CHECK(filled(in + peer * count, count, peer * ranks + rank));
	MPI_Allgather(out, count, MPI_INT, in, count, MPI_INT, WORLD);
	for (int peer = 0; peer < ranks; peer++)
		CHECK(filled(in + peer * count, count, peer * ranks));
	MPI_Scatter(out, count, MPI_INT, in, count, MPI_INT, 1, WORLD);
	CHECK(filled(in, count, ranks + rank));
	MPI_Gather(in, count, MPI_INT, out, count, MPI_INT, 0, WORLD);
	for (int peer = 0; !rank && peer < ranks; peer++)
		CHECK(filled(out + peer * count, count, ranks + peer));
	free(out);
	free(in);
}

static void scan_in_halves(void)
{
	int sum, expected = 0;
	MPI_Comm half;

	MPI_Comm_split(WORLD, rank % 2, rank, &half);
	MPI_Scan(&rank, &sum, 1, MPI_INT, MPI_SUM, half);
	for (int peer = rank % 2; peer <= rank; peer += 2)
		expected += peer;
	CHECK(sum == expected);
	MPI_Comm_free(&half);
}

void test_collectives(void)
{
	static const int counts[] = {1, 1025, 65537};

	for (size_t i = 0; i < COUNT(counts); i++) {
		broadcast_and_reduce(counts[i]);
		exchange(counts[i]);
	}
	scan_in_halves();
}

/* A vector goes to a contiguous buffer, and comes back into the gaps' midst. */
static void vector_there_and_back(int blocks)
{
	int *sparse = ints((size_t)blocks * STRIDE);
	int *dense = ints((size_t)blocks * BLOCK);
	MPI_Datatype vector;

	MPI_Type_vector(blocks, BLOCK, STRIDE, MPI_INT, &vector);
	MPI_Type_commit(&vector);
	fill(sparse, blocks * STRIDE, rank);
	MPI_Sendrecv(sparse, 1, vector, right, 0, dense, blocks * BLOCK,
		     MPI_INT, left, 0, WORLD, MPI_STATUS_IGNORE);
	for (int i = 0; i < blocks * BLOCK; i++)
		CHECK(dense[i] == value(left, i / BLOCK * STRIDE + i % BLOCK));

	fill(sparse, blocks * STRIDE, ranks);
	MPI_Sendrecv(dense, blocks * BLOCK, MPI_INT, left, 1, sparse, 1, vector,
		     right, 1, WORLD, MPI_STATUS_IGNORE);
	for (int i = 0; i < blocks * STRIDE; i++)
		CHECK(sparse[i] == value(i % STRIDE < BLOCK ? rank : ranks, i));
	MPI_Type_free(&vector);
	free(sparse);
	free(dense);
}

static void broadcast_structures(void)
{
	static struct particle {
		char kind;
		double mass;
		int unsent;
	} particles[5000];
	MPI_Datatype fields, type;

	MPI_Type_create_struct(2, (int[]){1, 1},
			       (MPI_Aint[]){offsetof(struct particle, kind),
					    offsetof(struct particle, mass)},
			       (MPI_Datatype[]){MPI_CHAR, MPI_DOUBLE}, &fields);
	MPI_Type_create_resized(fields, 0, sizeof(*particles), &type);
	MPI_Type_commit(&type);
	for (int i = 0; i < (int)COUNT(particles); i++)
		particles[i] = (struct particle){(char)(rank + i % 100),
						 value(rank, i), rank};
	MPI_Bcast(particles, COUNT(particles), type, 0, WORLD);
	for (int i = 0; i < (int)COUNT(particles); i++)
		CHECK(particles[i].kind == i % 100 &&
		      particles[i].mass == value(0, i) &&
		      particles[i].unsent == rank);
	MPI_Type_free(&type);
	MPI_Type_free(&fields);
}

void test_datatypes(void)
{
	EACH_SIZE(count)
		vector_there_and_back(count / BLOCK + 1);
	broadcast_structures();
}
