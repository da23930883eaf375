/* libfabric's objects, opened in one way for every provider. */
#ifndef WEFT_PERF_PORT_H
#define WEFT_PERF_PORT_H

#include <stdbool.h>

#include <rdma/fabric.h>
#include <rdma/fi_domain.h>

#include "buffers.h"

struct needs {
	uint64_t caps;
	enum fi_threading threading;
	bool connected;	 /* FI_EP_MSG */
	size_t contexts; /* of a scalable endpoint, or 0 */
	bool automatic;	 /* FI_PROGRESS_AUTO */
};

struct site {
	struct fi_info *info;
	struct fid_fabric *fabric;
	struct fid_domain *domain;
	struct buffers buffers;
	uint64_t next_key;
	/* With contexts, what its ports share. */
	struct fid_ep *scalable;
	struct fid_av *av;
	int contexts_open;
};

struct region {
	struct fid_mr *mr;
	void *desc;
};

/* An endpoint, or a pair of contexts, with a completion queue of its own. */
struct port {
	struct site *site;
	struct fid_ep *ep;
	struct fid_ep *receiver; /* the same, unless they are contexts */
	int context;		 /* their index */
	struct fid_cq *cq;
	struct fid_av *av; /* NULL if it is connected */
	struct fid_eq *eq; /* and otherwise this is */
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
struct fi_info *provider_find(const char *provider, struct needs needs);

/* `buffers` is NULL for a site that moves no data. */
void site_open(struct site *site, const struct fi_info *info,
	       const struct buffers *buffers);
void site_close(struct site *site);

/* Both processes open a connected one together. */
void port_open(struct port *port, struct site *site);
void port_close(struct port *port);
/* Both processes call it, each with the port that is to meet the other's. */
struct remote port_introduce(struct port *port);

#endif
