/*
 * mpirun -n 6 all_to_all_write
 *
 * Rank n writes n * m into slot n of a symmetric array on every rank m, itself
 * included.  A rank that has finished sits in MPI_Barrier, and writes to it
 * still land.
 */
#include <stdio.h>

#include "team.h"

int main(void)
{
	struct endpoint endpoint;
	struct domain domain;
	struct region array;
	size_t wrong = 0;
	int64_t *slots;
	int status;

	team_start();
	domain_open(&domain, FI_THREAD_DOMAIN);
	endpoint_open(&endpoint, &domain);
	endpoint_join(&endpoint);

	/* The key is the same everywhere, so there is nothing to exchange. */
	array = region_allocate(&domain, ranks * sizeof(*slots));
	slots = array.memory;
	for (int n = 0; n < ranks; n++)
		slots[n] = -1;
	MPI_Barrier(MPI_COMM_WORLD);

	for (int m = 0; m < ranks; m++) {
		int64_t product = (int64_t)rank * m;

		START(&endpoint,
		      fi_inject_write(endpoint.fid, &product, sizeof(product),
				      m, rank * sizeof(*slots), array.key));
	}
	CHECK(endpoint.ops->flush(endpoint.fid, FI_ADDR_UNSPEC));
	MPI_Barrier(MPI_COMM_WORLD);

	for (int n = 0; n < ranks; n++)
		wrong += slots[n] != (int64_t)n * rank;

	endpoint_close(&endpoint);
	CHECK(fi_close(&array.mr->fid));
	domain_close(&domain);
	status = team_finish(wrong);
	if (!status && !rank)
		printf("all %d slots are right\n", ranks * ranks);
	return status;
}
