/* Preloaded, this makes any program an MPI application of one thread. */
#include <mpi.h>
#include <stdlib.h>

static void finalise(void)
{
	MPI_Finalize();
}

__attribute__((constructor)) static void initialise(void)
{
	MPI_Init(NULL, NULL);
	atexit(finalise);
}
