/*
 * The UCX transport: one UCP worker for each endpoint, and one UCP endpoint for
 * each peer.  A worker has its domain's UCP context where UCX has an RDMA
 * device, and otherwise one of its own.
 *
 * UCX's newer protocols have no atomics on an endpoint that handles errors, and
 * abort the process if one is under way when any other endpoint fails.  Its
 * older ones have lost put and get.  So beside the newer protocols, the NIC's
 * atomics get a second context, worker and endpoint, on the older.
 */
#ifndef WEFT_UCX_H
#define WEFT_UCX_H

#include <net/if.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <sys/queue.h>

#include <ucp/api/ucp.h>

#include <weft/transport.h>

#include "common/compiler.h"
#include "common/explain.h"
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
	struct weft_peer *peer; /* NULL once abandoned */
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

/* transport.c */
extern const struct weft_host *ucx_host;

/* log.c */
void ucx_log_capture(void);
void ucx_log_release(void);
/* Call it before a UCP call whose failure ucx_explain is to describe. */
void ucx_log_forget(void);
/* Around a call that may well fail: its complaints are not logged.  The second
 * returns errno as it was at the first of them, or 0. */
void ucx_log_hush(void);
int ucx_log_resume(void);
int ucx_error_code(ucs_status_t status);
/* Writes "`what`: cause" into `why`, and returns the code for `status`. */
int ucx_explain(ucs_status_t status, const char *what, char *why);

/* config.c */
/* Whether the kernel gives a child copies of pinned pages. */
bool ucx_fork_is_safe(void);
bool ucx_has_new_protocols(void);
bool ucx_atomics_need_worker(void);
/* The length from which a put or get needs its buffer registered. */
size_t ucx_zcopy_min(void);
int ucx_context_open(const struct ucx_devices *devices, bool for_atomics,
		     ucp_context_h *context, char *why);

/* describe.c */
struct ucx_resources ucx_context_resources(ucp_context_h context);
struct ucx_lanes ucx_endpoint_lanes(ucp_ep_h ep);

/* devices.c */

/* With the RDMA ports filled in. */
struct ucx_devices ucx_devices_for(const struct weft_transport_info *info);
/* Fills in the interface, if it must be chosen before a peer is met. */
int ucx_devices_settle(struct ucx_devices *devices, char *why);
/* Besides that one and loopback. */
bool ucx_has_other_interfaces(const char *name);

/* pd.c */
int ucx_open_pd(struct weft_transport_info *info, struct weft_pd **result,
		char *why);
void ucx_close_pd(struct weft_pd *pd);
unsigned int ucx_pd_context_count(const struct weft_pd *pd, bool atomics);
int ucx_pd_context(struct weft_pd *pd, size_t index, ucp_context_h *context,
		   char *why);

/* A NIC's atomics do not see those that the CPU does for other lanes. */
static inline bool ucx_pd_has_nic_atomics(const struct weft_pd *pd)
{
	return !pd->resources.has_cpu_lanes;
}

/* worker.c */

/* Around the life of anything that holds a context. */
void ucx_use_begin(void);
void ucx_use_end(bool workers_are_gone);
/* Fails in a child whose parent had UCX open when it forked. */
int ucx_check_fork(char *why);
/* Opens all of them, or none. */
int ucx_workers_open(struct weft_iface *iface, size_t count,
		     struct ucx_worker *workers, char *why);
void ucx_worker_close(const struct weft_iface *iface,
		      const struct ucx_worker *worker);

/* iface.c */
int ucx_open(struct weft_route *route, uint64_t endpoint,
	     struct weft_transport_info *info, struct weft_iface **result,
	     char *why);
void ucx_close(struct weft_iface *iface);
/* Holds UCX's TCP to the interface that reached the first peer. */
int ucx_follow_handshake(struct weft_iface *iface, struct weft_peer *peer,
			 char *why);
int ucx_poll(struct weft_iface *iface);
int ucx_arm(struct weft_iface *iface);

static inline struct ucx_worker *ucx_atomic_worker(struct weft_iface *iface)
{
	return &iface->workers[iface->worker_count - 1];
}

/* A peer is about to call the second worker. */
static inline void ucx_expect_second(struct weft_iface *iface)
{
	iface->until_second = iface->second_gap = 1;
}

static inline void ucx_use_atomics(struct weft_iface *iface)
{
	iface->poll_second = iface->worker_count > 1;
}

/* offer.c */

/* What a peer's offer says.  The addresses point into it. */
struct ucx_remote {
	uint64_t endpoint;
	uint64_t made; /* its UCP endpoints to us, or 0 if it does not say */
	uint16_t conn;
	const ucp_address_t *address, *atomic_address;
};

ucs_status_t ucx_offer_write(const struct weft_conn *conn,
			     struct weft_offer *offer);
bool ucx_offer_read(const struct weft_conn *conn,
		    const struct weft_offer *offer, struct ucx_remote *remote);

/* partner.c */

/* NULL without memory. */
struct ucx_count *ucx_partner_count(struct weft_iface *iface,
				    uint64_t endpoint);
/* That peer may have made no endpoint to match our last. */
void ucx_partner_doubt(struct weft_iface *iface, const struct ucx_count *count);
/* How many endpoints the peer is ahead. */
uint64_t ucx_partner_lag(const struct weft_conn *conn,
			 const struct ucx_remote *remote);
void ucx_partners_free(struct weft_iface *iface);

/* conn.c */
int ucx_prepare(struct weft_iface *iface, struct weft_peer *peer,
		struct weft_offer *offer, struct weft_conn **result, char *why);
int ucx_connect(struct weft_conn *conn, const struct weft_offer *offer,
		char *why);
void ucx_disconnect(struct weft_conn *conn);
/* Closes the half-made endpoints of abandoned connections. */
void ucx_conns_stop(struct weft_iface *iface);
/* Frees the abandoned connections, once the workers are gone. */
void ucx_conns_forget(struct weft_iface *iface);
void ucx_conn_fail(struct weft_conn *conn, ucs_status_t status);

static inline struct weft_conn *ucx_conn_find(const struct weft_iface *iface,
					      uint16_t id)
{
	return id < iface->conn_capacity ? iface->conns[id] : NULL;
}

/* opening.c */
void ucx_opening_start(struct weft_conn *conn, bool is_leader);
void ucx_connecting_start(struct weft_conn *conn);
/* Whether UCX is still connecting the endpoint. */
bool ucx_connecting(struct weft_conn *conn);
void ucx_opening_end(struct weft_conn *conn);
void ucx_pin_send_buffers(struct weft_conn *conn);
/* Returns how many connections took a step. */
int ucx_opening_advance(struct weft_iface *iface);
ucs_status_t ucx_hello_arrived(void *argument, const void *header,
			       size_t header_length, void *data, size_t length,
			       const ucp_am_recv_param_t *param);

/* lane.c */
void ucx_lane_identify(struct weft_conn *conn);
enum weft_bulk ucx_plan(struct weft_conn *conn, size_t length);
uint32_t ucx_flags(struct weft_conn *conn);
size_t ucx_unsent(struct weft_conn *conn);
/* Returns whether the first worker may be destroyed. */
bool ucx_end_worker_flush(struct weft_iface *iface);

/* request.c */

/* Out of memory, these two fail the connection and leave no request. */
struct ucx_request *ucx_request_new(struct weft_conn *conn, struct weft_op *op);
bool ucx_request_add_copy(struct ucx_request *request);
/* A request for a one-sided call, or NULL if that must be tried again. */
struct ucx_request *ucx_request_admit(struct weft_conn *conn,
				      struct weft_op *op);
void ucx_request_free(struct ucx_request *request);
void ucx_request_free_all(struct ucx_requests *requests);
/* The parameters that tie a UCP call to `request`. */
ucp_request_param_t ucx_request_param(struct ucx_request *request);
/* Takes over `request`, given what that call returned.  WEFT_RETRY means that
 * the connection has failed. */
int ucx_request_track(struct ucx_request *request, ucs_status_ptr_t handle);
/* UCX's callback for a tracked request. */
void ucx_request_ended(void *handle, ucs_status_t status, void *argument);
/* Has poll report a request that is on no list, and frees it. */
void ucx_request_report(struct ucx_request *request, int status);

/* frames.c */
extern const ucp_generic_dt_ops_t ucx_frame_type_ops;
int ucx_send(struct weft_conn *conn, const struct weft_header *header,
	     const void *payload, size_t length);
ucs_status_t ucx_frame_arrived(void *argument, const void *header,
			       size_t header_length, void *payload,
			       size_t length, const ucp_am_recv_param_t *param);
ucs_status_t ucx_words_arrived(void *argument, const void *header,
			       size_t header_length, void *data, size_t length,
			       const ucp_am_recv_param_t *param);
void ucx_frames_discard(struct weft_conn *conn);

/* memory.c */
int ucx_expose(struct weft_iface *iface, void *base, size_t length,
	       unsigned int access, struct weft_memory **result,
	       struct weft_packed_key *packed, char *why);
void ucx_conceal(struct weft_iface *iface, struct weft_memory *memory);
int ucx_revoke(struct weft_conn *conn, struct weft_memory *memory);
int ucx_map(ucp_context_h context, void *base, size_t length,
	    ucs_memory_type_t type, ucp_mem_h *handle, char *why);
int ucx_reg(struct weft_pd *pd, const struct weft_reg *reg,
	    struct weft_memory **result, struct weft_packed_key *packed,
	    char *why);
void ucx_dereg(struct weft_pd *pd, struct weft_memory *memory);
/* Registered memory outlasts dereg until each hold has been dropped. */
ucp_mem_h ucx_memory_hold(struct weft_memory *memory);
void ucx_memory_drop(struct weft_memory *memory);
/* The bytes that a transfer names, or NULL unless they allow `access`. */
void *ucx_memory_resolve(struct weft_memory *table,
			 const struct ucx_bulk_header *transfer,
			 unsigned int access);

static inline ucs_memory_type_t ucx_memory_type(bool cuda)
{
	return cuda ? UCS_MEMORY_TYPE_CUDA : UCS_MEMORY_TYPE_HOST;
}

/* key.c */
int ucx_unpack(struct weft_conn *conn, const void *packed, size_t length,
	       struct weft_key **result);
void ucx_release(struct weft_iface *iface, struct weft_key *key);
/* Leaves the connection's keys fit only to be released. */
void ucx_keys_disconnect(struct weft_conn *conn);

/* rma.c */
int ucx_put(struct weft_conn *conn, const struct weft_rma *rma);
int ucx_get(struct weft_conn *conn, const struct weft_rma *rma);

/* flush.c */
int ucx_flush(struct weft_conn *conn, struct weft_op *op);
/* The `finish` of a put. */
void ucx_flush_note_put(struct ucx_request *request);
void ucx_flush_forget(struct weft_key *key);

/* atomic.c */
int ucx_atomic(struct weft_conn *conn, const struct weft_atomic *atomic);
/* Runs a peer's atomic and leaves the old value in it, or refuses it. */
bool ucx_atomic_serve(struct weft_iface *iface, struct ucx_bulk_header *atomic);
void ucx_atomic_take_answer(struct ucx_request *request, uint64_t old);

/* bulk.c */

/* Whether a put or get of that length can travel as a message. */
bool ucx_bulk_carries(const struct weft_conn *conn, size_t length);
/* Takes over a request, sends its `bulk` header and awaits the answer. */
int ucx_bulk_ask(struct ucx_request *request, const void *data);
int ucx_bulk_start(struct ucx_request *request, const struct weft_rma *rma,
		   enum ucx_bulk_step step);
ucs_status_t ucx_bulk_arrived(void *argument, const void *header,
			      size_t header_length, void *data, size_t length,
			      const ucp_am_recv_param_t *param);

#endif
