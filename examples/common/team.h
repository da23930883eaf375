/* The ranks of an MPI job, on Weft.  MPI only starts them, carries their
 * addresses and makes them wait.  Any failure ends the job. */
#ifndef TEAM_H
#define TEAM_H

#include <mpi.h>
#include <rdma/fi_atomic.h>
#include <rdma/fi_rma.h>
#include <weft/fi_ext_weft.h>

#include "pair.h"

#define REMOTE_ACCESS (FI_REMOTE_READ | FI_REMOTE_WRITE)

struct domain {
	struct fi_info *info;
	struct fid_fabric *fabric;
	struct fid_domain *fid;
	struct fi_weft_domain_ops *ops;
};

/* Successes write no completion: ops->flush waits for them. */
struct endpoint {
	struct fid_av *av;
	struct fid_cq *cq;
	struct fid_ep *fid;
	struct fi_weft_ep_ops *ops;
};

/* Peers address it by its key and an offset. */
struct region {
	void *memory;
	struct fid_mr *mr;
	uint64_t key;
};

extern int rank, ranks;
extern struct fi_weft_group team;

void team_start(void);
/* Returns the exit status: success if no rank found anything wrong. */
int team_finish(size_t wrong);

void domain_open(struct domain *domain, enum fi_threading threading);
void domain_close(struct domain *domain);

void endpoint_open(struct endpoint *endpoint, const struct domain *domain);
/* Collective.  After the first time, each rank's fi_addr_t is its rank. */
void endpoint_join(struct endpoint *endpoint);
void endpoint_close(struct endpoint *endpoint);

/* Collective.  Zeroed memory, which goes with the domain once `mr` is closed.
 */
struct region region_allocate(const struct domain *domain, size_t size);

/* Makes a call, again and again while the endpoint has no room for it. */
#define START(endpoint, call)                                                  \
	do {                                                                   \
	} while (endpoint_is_full(endpoint, #call, call))
bool endpoint_is_full(const struct endpoint *endpoint, const char *call,
		      ssize_t status);

#endif
