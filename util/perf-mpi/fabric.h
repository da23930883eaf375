/* Weft's collectives among the ranks of MPI_COMM_WORLD, which tells them each
 * other's names. */
#ifndef WEFT_PERF_MPI_FABRIC_H
#define WEFT_PERF_MPI_FABRIC_H

#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <rdma/fabric.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_collective.h>
#include <rdma/fi_errno.h>

static struct {
	struct fi_info *info;
	struct fid_fabric *fabric;
	struct fid_domain *domain;
	struct fid_av *av;
	struct fid_cq *cq;
	struct fid_ep *ep;
	struct fid_av_set *set;
	fi_addr_t all;
} fabric;

static void fabric_require(const char *call, ssize_t result)
{
	if (result >= 0)
		return;
	fprintf(stderr, "weft-perf-mpi: %s: %s\n", call,
		fi_strerror((int)-result));
	MPI_Abort(MPI_COMM_WORLD, 1);
	abort();
}

#define REQUIRE(call, ...) fabric_require(#call, call(__VA_ARGS__))

static void fabric_insert_ranks(void)
{
	char name[256] = "", *names;
	size_t length = sizeof(name);
	int count;

	MPI_Comm_size(MPI_COMM_WORLD, &count);
	names = calloc(count, sizeof(name));
	fabric_require("calloc", names ? 0 : -FI_ENOMEM);
	REQUIRE(fi_getname, &fabric.ep->fid, name, &length);
	MPI_Allgather(name, (int)length, MPI_BYTE, names, (int)length, MPI_BYTE,
		      MPI_COMM_WORLD);
	REQUIRE(fi_av_insert, fabric.av, names, count, NULL, 0, NULL);
	free(names);
}

static void fabric_open(void)
{
	struct fi_cq_attr cq = {.format = FI_CQ_FORMAT_CONTEXT};
	struct fi_av_attr av = {.type = FI_AV_TABLE};
	struct fi_av_set_attr set = {.flags = FI_UNIVERSE};
	struct fi_info *hints = fi_allocinfo();

	fabric_require("fi_allocinfo", hints ? 0 : -FI_ENOMEM);
	hints->caps = FI_COLLECTIVE;
	hints->domain_attr->threading = FI_THREAD_DOMAIN;
	hints->fabric_attr->prov_name = strdup("weft");
	REQUIRE(fi_getinfo, FI_VERSION(1, 17), NULL, NULL, 0, hints,
		&fabric.info);
	fi_freeinfo(hints);
	REQUIRE(fi_fabric, fabric.info->fabric_attr, &fabric.fabric, NULL);
	REQUIRE(fi_domain, fabric.fabric, fabric.info, &fabric.domain, NULL);
	REQUIRE(fi_av_open, fabric.domain, &av, &fabric.av, NULL);
	REQUIRE(fi_cq_open, fabric.domain, &cq, &fabric.cq, NULL);
	REQUIRE(fi_endpoint, fabric.domain, fabric.info, &fabric.ep, NULL);
	REQUIRE(fi_ep_bind, fabric.ep, &fabric.av->fid, 0);
	REQUIRE(fi_ep_bind, fabric.ep, &fabric.cq->fid, FI_TRANSMIT | FI_RECV);
	REQUIRE(fi_enable, fabric.ep);
	fabric_insert_ranks();
	REQUIRE(fi_av_set, fabric.av, &set, &fabric.set, NULL);
	REQUIRE(fi_av_set_addr, fabric.set, &fabric.all);
}

static void fabric_close(void)
{
	MPI_Barrier(MPI_COMM_WORLD);
	REQUIRE(fi_close, &fabric.ep->fid);
	REQUIRE(fi_close, &fabric.set->fid);
	REQUIRE(fi_close, &fabric.cq->fid);
	REQUIRE(fi_close, &fabric.av->fid);
	REQUIRE(fi_close, &fabric.domain->fid);
	REQUIRE(fi_close, &fabric.fabric->fid);
	fi_freeinfo(fabric.info);
}

static void fabric_wait(void)
{
	struct fi_cq_entry entry;
	ssize_t result;

	while ((result = fi_cq_read(fabric.cq, &entry, 1)) == -FI_EAGAIN)
		;
	fabric_require("a collective", result);
}

static void fabric_barrier(void)
{
	REQUIRE(fi_barrier, fabric.ep, fabric.all, NULL);
	fabric_wait();
}

static void fabric_xor(const void *source, void *sink, int size)
{
	REQUIRE(fi_allreduce, fabric.ep, source, size, NULL, sink, NULL,
		fabric.all, FI_UINT8, FI_BXOR, 0, NULL);
	fabric_wait();
}

#endif
