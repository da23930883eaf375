/* A node is an endpoint together with the objects that it needs. */
#ifndef HARNESS_NODE_H
#define HARNESS_NODE_H

#include <stdbool.h>

#include <rdma/fabric.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_errno.h>

#include "job.h"

#define NODE_API FI_VERSION(1, 17)

enum {
	NODE_NAME_SIZE = 128,
	NODE_RX_CTX_BITS = 7,
};

struct node;

/* Zero leaves a choice to the command line or to the provider. */
struct node_config {
	uint64_t caps;
	enum fi_ep_type type; /* zero: FI_EP_RDM */
	size_t contexts; /* each way: above 0 the endpoint is a scalable one */
	enum fi_threading threading;
	enum fi_progress progress;
	enum fi_av_type av_type;
	uint32_t addr_format;
	int mr_mode;
	uint64_t order; /* besides FI_ORDER_SAS */
	uint64_t tx_op_flags;
	uint64_t rx_op_flags;
	const char *host; /* the endpoint's own name, with `service` */
	const char *service;
	struct fi_info *info; /* an answer to use, in place of all the above */

	enum fi_cq_format format; /* zero: tagged */
	enum fi_wait_obj wait;	  /* for the queues and counters */
	size_t cq_size;
	bool one_cq; /* for both directions */
	bool selective;
	uint64_t counted; /* a counter for each of FI_SEND, FI_READ, ... */

	const char *av_name;
	uint64_t av_flags;

	struct node *domain_of; /* share this node's domain */
	struct node *queues_of; /* and its address vector and queues too */
	bool disabled;		/* leave fi_enable to the case */
	bool bare;		/* open no endpoint */
};

struct node {
	struct node_config config;
	struct fi_info *info;
	struct fid_fabric *fabric;
	struct fid_domain *domain;
	struct fid_av *av;
	struct fid_cq *tx;
	struct fid_cq *rx;
	struct fid_eq *eq; /* with FI_EP_MSG or FI_COLLECTIVE */
	struct fid_ep *ep;
	struct fid_ep *receiver; /* the context for receives, or NULL: `ep` */
	struct fid_cntr *counters[64]; /* by the bit number of the flag */
	fi_addr_t peer[JOB_MAX];       /* by rank, once joined */
	/* Messages reported lost, which fails a case that has not set
	 * `expects_loss`. */
	bool expects_loss;
	uint64_t lost_sends, lost_receives;
	struct node *next;
};

struct node_name {
	char bytes[NODE_NAME_SIZE];
	size_t length;
};

/* How peers address a registered region. */
struct remote {
	uint64_t addr;
	uint64_t key;
};

struct region {
	char *data;
	size_t size;
	struct fid_mr *mr;
	struct remote local;
	struct remote at[JOB_MAX]; /* by rank, once shared */
};

/* The hints that node_open would pass. */
struct fi_info *node_hints(const struct node_config *config);
struct node *node_open(const struct node_config *config);
/* Collective: inserts every process's name, the caller's own included. */
void node_join(struct node *node);
/* Collective: opens and joins. */
struct node *node_start(const struct node_config *config);
#define START(...) AT_LINE(node_start(&(struct node_config){__VA_ARGS__}))
#define OPEN(...) AT_LINE(node_open(&(struct node_config){__VA_ARGS__}))

/* A node of its own for both contexts with that index of a scalable endpoint.
 * Its peers are their first receive context. */
struct node *node_context(struct node *scalable, int index);
/* From now on its peers are that receive context of theirs. */
void node_aim(struct node *context, int index);

/* Closes the endpoint, its two queues, its address vector and its domain. */
void node_close_domain(struct node *node);

struct fid_ep *node_receiver(const struct node *node);
struct node_name node_name(const struct node *node);
fi_addr_t node_insert(struct node *node, const struct node_name *name);

struct fid_cntr *node_counter(const struct node *node, uint64_t flag);
struct fid_cntr *node_new_counter(struct node *node);
/* Polls until a counter reaches `value`, and fails if it goes beyond. */
void node_await_count(struct node *node, struct fid_cntr *counter,
		      uint64_t value);

/* Drives progress without taking a completion: on the main thread for every
 * node, on another for `node` alone. */
void node_progress(struct node *node);
/* Goes on doing so for a time. */
void node_linger(struct node *node, double seconds);
/* Under ThreadSanitizer, orders the main thread with what service threads have
 * done for peers, and will do.  The sanitizer cannot see order that passes
 * through another process.  Every barrier calls this. */
void node_show_order(void);

struct region *region_register(struct node *node, char *data, size_t size,
			       uint64_t access);
/* Collective. */
void region_share(struct region *region);
/* Collective: a blank region on each process, for remote reads and writes. */
struct region *region_start(struct node *node, size_t size);

#endif
