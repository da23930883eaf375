/* libfabric's objects, opened in one way for every provider. */
#ifndef WEFT_PERF_PORT_H
#define WEFT_PERF_PORT_H

#include <stdbool.h>

#include <rdma/fabric.h>
#include <rdma/fi_domain.h>

#include "buffers.h"

struct site {
	struct fi_info *info;
	struct fid_fabric *fabric;
	struct fid_domain *domain;
	struct buffers buffers;
	uint64_t next_key;
};

struct region {
	struct fid_mr *mr;
	void *desc;
};

/* An endpoint with its own queue and address vector. */
struct port {
	struct site *site;
	struct fid_ep *ep;
	struct fid_cq *cq;
	struct fid_av *av;
	struct region source, sink;
};

struct remote_region {
	uint64_t address;
	uint64_t key;
};

/* A port of the other process. */
struct remote {
	fi_addr_t address;
	struct remote_region source, sink;
};

/* Fails, naming the call, if `result` is a libfabric error. */
void require(const char *call, ssize_t result);

/* Returns NULL if the provider lacks what is asked, and fails if there is no
 * such provider. */
struct fi_info *provider_find(const char *provider, uint64_t caps,
			      enum fi_threading threading);

/* `buffers` is NULL for a site that moves no data. */
void site_open(struct site *site, const struct fi_info *info,
	       const struct buffers *buffers);
void site_close(struct site *site);

void port_open(struct port *port, struct site *site);
void port_close(struct port *port);
/* Both processes call it, each with the port that is to meet the other's. */
struct remote port_introduce(struct port *port);

#endif
