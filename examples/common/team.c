#include "team.h"

#include <err.h>
#include <stdlib.h>
#include <string.h>

#include <rdma/fi_cm.h>

int rank, ranks;
struct fi_weft_group team;

static int allgather(const void *mine, void *all, size_t length, void *unused)
{
	return MPI_Allgather(mine, (int)length, MPI_BYTE, all, (int)length,
			     MPI_BYTE, MPI_COMM_WORLD);
}

void team_start(void)
{
	int level;

	/* The mpi transport needs this level to serve a busy process. */
	MPI_Init_thread(NULL, NULL, MPI_THREAD_MULTIPLE, &level);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	MPI_Comm_size(MPI_COMM_WORLD, &ranks);
	team = (struct fi_weft_group){(size_t)ranks, allgather, NULL};
}

int team_finish(size_t wrong)
{
	int failed = wrong > 0;

	if (failed)
		warnx("rank %d found %zu wrong values", rank, wrong);
	MPI_Allreduce(MPI_IN_PLACE, &failed, 1, MPI_INT, MPI_MAX,
		      MPI_COMM_WORLD);
	MPI_Finalize();
	return failed ? EXIT_FAILURE : EXIT_SUCCESS;
}

void domain_open(struct domain *domain, enum fi_threading threading)
{
	struct fi_info *hints = fi_allocinfo();

	if (!hints)
		err(EXIT_FAILURE, "fi_allocinfo");
	hints->fabric_attr->prov_name = strdup("weft");
	hints->caps = FI_RMA | FI_ATOMIC;
	hints->domain_attr->threading = threading;
	hints->domain_attr->data_progress = FI_PROGRESS_AUTO;
	if (fi_getinfo(FI_VERSION(1, 17), NULL, NULL, 0, hints, &domain->info))
		errx(EXIT_FAILURE, "no Weft with automatic progress; check "
				   "FI_PROVIDER_PATH and FI_WEFT_TRANSPORT");
	fi_freeinfo(hints);
	CHECK(fi_fabric(domain->info->fabric_attr, &domain->fabric, NULL));
	CHECK(fi_domain(domain->fabric, domain->info, &domain->fid, NULL));
	CHECK(fi_open_ops(&domain->fid->fid, FI_WEFT_DOMAIN_OPS, 0,
			  (void **)&domain->ops, NULL));
}

void domain_close(struct domain *domain)
{
	CHECK(fi_close(&domain->fid->fid));
	CHECK(fi_close(&domain->fabric->fid));
	fi_freeinfo(domain->info);
}

void endpoint_open(struct endpoint *endpoint, const struct domain *domain)
{
	CHECK(fi_av_open(domain->fid, &(struct fi_av_attr){.type = FI_AV_TABLE},
			 &endpoint->av, NULL));
	CHECK(fi_cq_open(domain->fid, &(struct fi_cq_attr){0}, &endpoint->cq,
			 NULL));
	CHECK(fi_endpoint(domain->fid, domain->info, &endpoint->fid, NULL));
	CHECK(fi_ep_bind(endpoint->fid, &endpoint->av->fid, 0));
	CHECK(fi_ep_bind(endpoint->fid, &endpoint->cq->fid,
			 FI_TRANSMIT | FI_RECV | FI_SELECTIVE_COMPLETION));
	CHECK(fi_enable(endpoint->fid));
	CHECK(fi_open_ops(&endpoint->fid->fid, FI_WEFT_EP_OPS, 0,
			  (void **)&endpoint->ops, NULL));
}

void endpoint_join(struct endpoint *endpoint)
{
	char name[FI_NAME_MAX], *names = allocate(team.count * sizeof(name));
	size_t length = sizeof(name);

	CHECK(fi_getname(&endpoint->fid->fid, name, &length));
	allgather(name, names, length, NULL);
	if (fi_av_insert(endpoint->av, names, team.count, NULL, 0, NULL) !=
	    ranks)
		errx(EXIT_FAILURE, "fi_av_insert refused an address");
	free(names);
}

void endpoint_close(struct endpoint *endpoint)
{
	CHECK(fi_close(&endpoint->fid->fid));
	CHECK(fi_close(&endpoint->cq->fid));
	CHECK(fi_close(&endpoint->av->fid));
}

bool endpoint_is_full(const struct endpoint *endpoint, const char *call,
		      ssize_t status)
{
	if (status != -FI_EAGAIN) {
		pair_check(call, status);
		return false;
	}
	fi_cq_read(endpoint->cq, NULL, 0);
	return true;
}

struct region region_allocate(const struct domain *domain, size_t size)
{
	struct region region;

	CHECK(domain->ops->alloc_symmetric(domain->fid, &team, size,
					   REMOTE_ACCESS, &region.memory,
					   &region.mr));
	region.key = fi_mr_key(region.mr);
	return region;
}
