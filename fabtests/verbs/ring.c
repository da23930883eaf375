/* An MPI program: passes short and long messages round the ranks. */
#include <mpi.h>
#include <stdio.h>

enum {
	LONGEST = 1 << 18
};

static int out[LONGEST], in[LONGEST];

int main(int argc, char **argv)
{
	int rank, size, wrong = 0;

	MPI_Init(&argc, &argv);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	MPI_Comm_size(MPI_COMM_WORLD, &size);
	for (int count = 1; count <= LONGEST; count *= 4) {
		int before = (rank + size - 1) % size;

		for (int i = 0; i < count; i++)
			out[i] = rank + count + i;
		MPI_Sendrecv(out, count, MPI_INT, (rank + 1) % size, 0, in,
			     count, MPI_INT, before, 0, MPI_COMM_WORLD,
			     MPI_STATUS_IGNORE);
		for (int i = 0; i < count; i++)
			wrong += in[i] != before + count + i;
	}
	MPI_Allreduce(MPI_IN_PLACE, &wrong, 1, MPI_INT, MPI_SUM,
		      MPI_COMM_WORLD);
	if (rank == 0)
		printf("%d wrong values\n", wrong);
	MPI_Finalize();
	return wrong != 0;
}
