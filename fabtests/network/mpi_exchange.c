/* An MPI job in which every rank exchanges checked data with every other. */
#include <stdio.h>
#include <stdlib.h>

#include <mpi.h>

enum {
	MOST = 1 << 19
}; /* integers for one peer */

static int rank, size;

static void require(int truth, const char *what)
{
	if (truth)
		return;
	fprintf(stderr, "rank %d: wrong %s\n", rank, what);
	MPI_Abort(MPI_COMM_WORLD, 1);
}

static int value(int from, int to, int index)
{
	return (index * size + from) * size + to;
}

static void all_to_all(int *out, int *in, int count)
{
	for (int i = 0; i < size * count; i++)
		out[i] = value(rank, i / count, i % count);
	MPI_Alltoall(out, count, MPI_INT, in, count, MPI_INT, MPI_COMM_WORLD);
	for (int i = 0; i < size * count; i++)
		require(in[i] == value(i / count, rank, i % count), "data");
}

static void from_anyone(void)
{
	for (int step = 1; step < size; step++) {
		MPI_Status status;
		int sender;

		MPI_Sendrecv(&rank, 1, MPI_INT, (rank + step) % size, step,
			     &sender, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG,
			     MPI_COMM_WORLD, &status);
		require(sender == status.MPI_SOURCE, "source");
		require((sender + status.MPI_TAG) % size == rank, "tag");
	}
}

int main(int argc, char **argv)
{
	int *buffers;

	MPI_Init(&argc, &argv);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	MPI_Comm_size(MPI_COMM_WORLD, &size);
	buffers = calloc((size_t)size * 2 * MOST, sizeof(*buffers));
	if (!buffers)
		return MPI_Abort(MPI_COMM_WORLD, 1);

	for (int count = 2; count <= MOST; count *= 8)
		all_to_all(buffers, buffers + (size_t)size * MOST, count);
	from_anyone();
	free(buffers);
	return MPI_Finalize();
}
