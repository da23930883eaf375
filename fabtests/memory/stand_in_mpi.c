/* Preloaded, it makes the MPI library report CUDA support, and its window see
 * through the device pointers of the stand-in for the driver. */
#include <stdlib.h>

#include <mpi.h>

#include "stand_in.h"

#define ON_HOST(pointer) ((void *)((uintptr_t)(pointer) & ~DEVICE_BIT))

/* Some libraries declare it. */
int query(void) __asm__("MPIX_Query_cuda_support");

int query(void)
{
	return !getenv("STAND_IN_MPI_UNAWARE");
}

int MPI_Win_attach(MPI_Win win, void *base, MPI_Aint size)
{
	if ((uintptr_t)base & DEVICE_BIT && getenv("STAND_IN_MPI_REFUSES"))
		return MPI_ERR_RMA_ATTACH;
	return PMPI_Win_attach(win, ON_HOST(base), size);
}

int MPI_Win_detach(MPI_Win win, const void *base)
{
	return PMPI_Win_detach(win, ON_HOST(base));
}

int MPI_Put(const void *origin_addr, int origin_count,
	    MPI_Datatype origin_datatype, int target_rank, MPI_Aint target_disp,
	    int target_count, MPI_Datatype target_datatype, MPI_Win win)
{
	return PMPI_Put(ON_HOST(origin_addr), origin_count, origin_datatype,
			target_rank, (MPI_Aint)ON_HOST(target_disp),
			target_count, target_datatype, win);
}

int MPI_Get(void *origin_addr, int origin_count, MPI_Datatype origin_datatype,
	    int target_rank, MPI_Aint target_disp, int target_count,
	    MPI_Datatype target_datatype, MPI_Win win)
{
	return PMPI_Get(ON_HOST(origin_addr), origin_count, origin_datatype,
			target_rank, (MPI_Aint)ON_HOST(target_disp),
			target_count, target_datatype, win);
}
