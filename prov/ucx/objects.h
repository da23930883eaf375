/* The objects of the UCX transport. */
#ifndef WEFT_UCX_OBJECTS_H
#define WEFT_UCX_OBJECTS_H

#include <net/if.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <sys/queue.h>

#include <ucp/api/ucp.h>

#include <weft/transport.h>

#include "wire.h"

enum {
	UCX_MAX_FRAME = 65536,
	UCX_DEVICES_SIZE = 2048,
	UCX_MAX_CONNS = UINT16_MAX + 1,
	UCX_MAX_POSTED = 128,	/* one-sided calls under way to one peer */
	UCX_DRAIN_POLLS = 4096, /* for UCX to let go of what was closed */
	/* UCX gathers an eager message in memory of its own. */
	UCX_EAGER_BULK_MAX = 4 << 20,
	/* A flush reads back 16 KiB at most through each of these NICs. */
	UCX_MAX_RAILS = 4,
	UCX_READ_BACK_MAX = UCX_MAX_RAILS << 14,
};

/* What carries a connection's active messages. */
enum ucx_lane {
	UCX_LANE_RDMA,
	UCX_LANE_TCP,
	UCX_LANE_SHM,
	UCX_LANE_GPU, /* UCX's copies between devices, which carry none */
};

/* What a context is given. */
struct ucx_devices {
	bool rdma_only;		      /* as from the default list */
	bool shared;		      /* by a domain's endpoints */
	char interface[IF_NAMESIZE];  /* for UCX's TCP, or empty for any */
	char ports[UCX_DEVICES_SIZE]; /* as in "mlx5_0:1,mlx5_1:1" */
};

/* What UCX has made of them. */
struct ucx_resources {
	uint64_t rdma_domains; /* a bit for each of UCX's memory domains */
	bool has_cpu_lanes;    /* TCP or shared memory */
};

/* What UCX has chosen for an endpoint. */
struct ucx_lanes {
	enum ucx_lane messages;
	unsigned int reliable; /* RDMA lanes, but for datagrams */
	bool has_bulk_rma, has_atomics;
};

struct weft_pd {
	/* The second is opened on first need. */
	ucp_context_h contexts[UCX_MAX_WORKERS];
	size_t zcopy_min; /* a shorter put or get needs no registration */
	bool cuda;
	struct ucx_resources resources;
	/* Where long read-backs land.  Nobody looks at it. */
	void *scratch;
	ucp_mem_h scratch_handle;

	/* For opening the second context, and making and destroying workers. */
	pthread_mutex_t setup_mutex;
	atomic_bool has_stray_worker; /* which could not be destroyed */
	atomic_uint_least64_t last_registered;
	pthread_mutex_t table_mutex;
	struct weft_memory *registered; /* by id, if it allows atomics */
	struct ucx_devices devices;
};

/* In a peer's memory. */
struct ucx_range {
	uint64_t address;
	size_t length;
};

/* A call that UCX has not finished.  It outlives its connection if need be. */
struct ucx_request {
	TAILQ_ENTRY(ucx_request) link;
	struct weft_iface *iface;
	struct weft_conn *conn; /* NULL once disconnected */
	struct weft_op *op;	/* NULL if the core is not waiting for it */
	int status;
	/* Runs when UCX has finished, if still connected. */
	void (*finish)(struct ucx_request *request);

	void *local;
	size_t length;
	uint64_t served; /* the id of our memory that it accesses, or 0 */
	void *copy; /* `length` bytes that UCX may use in place of the core's */
	/* Set if it is a NIC's work.  An orphan must not follow it. */
	struct weft_key *key;
	/* The registration of its buffer: the core's, or one for this call. */
	struct weft_memory *memory;
	ucp_mem_h mapped;
	union {
		struct {
			struct ucx_range range;
			ucp_dt_iov_t vector;
		};
		uint16_t hello; /* the receiver's id for the connection */
		size_t frames; /* the number of the first frame after a flush */
		struct ucx_frame_header frame;
		struct ucx_bulk_header bulk;
		struct ucx_operands {
			uint64_t operand, result;
		} atomic;
	};
};

TAILQ_HEAD(ucx_requests, ucx_request);

struct weft_conn {
	ucp_ep_h ep;
	const struct weft_host *host; /* the interface's */
	struct weft_peer *peer;	      /* NULL once abandoned */
	uint16_t remote_id;
	uint16_t next_received; /* the low bits of a frame's number */
	size_t next_sent;
	bool blocked; /* it takes no frame now */
	bool failed;
	struct ucx_early_frame *early;

	struct weft_iface *iface;
	ucp_ep_h atomic_ep;	 /* may be `ep` */
	struct ucx_count *count; /* from ucx_connect on */
	uint16_t id;
	enum ucx_lane lane;
	unsigned int rma_lanes; /* on which a NIC does put and get */
	bool nic_atomics;
	size_t bulk_min;
	unsigned int posted;
	LIST_HEAD(, weft_key) keys;
	/* For flush.c. */
	LIST_HEAD(, weft_key) unflushed;
	struct ucx_request *flush; /* the core's, while under way */
	unsigned int flush_steps;
	/* On RDMA: the number of the first frame that no flush covers. */
	size_t unflushed_frame;
	bool flushing_frames;
	uint64_t last_transfer;
	struct ucx_requests active;   /* in UCX's hands */
	struct ucx_requests awaiting; /* bulk transfers that await the peer */

	/* For opening.c. */
	bool opening, is_leader, hello_sent, hello_received;
	void *connecting; /* a flush that ends once UCX has connected `ep` */
	LIST_ENTRY(weft_conn) link; /* in `opening` or `abandoned` */
};

struct ucx_worker {
	ucp_worker_h handle;
	ucp_context_h context;
	int event_fd;
};

struct weft_iface {
	struct ucx_worker workers[UCX_MAX_WORKERS];
	bool poll_second; /* always, once atomics have been used */
	/* Otherwise, polls before its turn and between its turns. */
	unsigned int until_second, second_gap;
	struct ucx_requests finished; /* to be reported by poll */
	struct weft_conn **conns;     /* by id */
	size_t conn_capacity;
	unsigned int refusals;	 /* to arm, since anything last happened */
	unsigned int unfinished; /* requests, and connections opening */

	LIST_HEAD(, weft_conn) opening, abandoned;
	const struct weft_host *host; /* for whatever concerns a connection */
	struct weft_route *route;
	uint64_t endpoint;
	struct weft_pd *pd; /* NULL without RDMA */
	bool has_met_peer;
	unsigned int worker_count;
	ucp_datatype_t frame_type;
	uint16_t last_conn;
	uint64_t bulk_min; /* 0: by lane */
	struct ucx_requests orphans;
	struct weft_memory *exposed; /* by id */
	uint64_t last_exposed;
	/* Counts of UCP endpoints made, by peer; and a ring of those that the
	 * peer may not have matched.  See partner.c. */
	struct ucx_partner *partners;
	const struct ucx_count *doubted[UCX_MAX_DOUBTED];
	size_t doubts; /* entries ever added to that ring */
	bool flushing_worker;
	int timer_fd;
	int watched[UCX_MAX_WORKERS]; /* event_fds or the timer; -1 for none */
	struct ucx_devices devices;
};

struct weft_key {
	ucp_rkey_h rkey;	/* NULL unless a NIC does put and get */
	ucp_rkey_h atomic_rkey; /* NULL unless a NIC does atomics */
	uint64_t memory;	/* the peer's id for it */
	bool is_registered;	/* and not only exposed */
	struct weft_conn *conn; /* NULL once disconnected */
	/* The longest put since the last flush.  No length: none. */
	struct ucx_range written;
	LIST_ENTRY(weft_key) link, written_link;
};

#endif
