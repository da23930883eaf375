/*
 * The UCX transport: one UCP context and worker for each endpoint, and one UCP
 * endpoint for each peer.
 *
 * UCX's newer protocols have no atomics on an endpoint that handles errors, and
 * abort the process if one is under way when any other endpoint fails.  Its
 * older ones have lost put and get.  So beside the newer protocols, atomics get
 * a second context, worker and endpoint, on the older.
 */
#ifndef WEFT_UCX_H
#define WEFT_UCX_H

#include <net/if.h>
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
};

/* What carries a connection's active messages. */
enum ucx_lane {
	UCX_LANE_RDMA,
	UCX_LANE_TCP,
	UCX_LANE_SHM,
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
	union {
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
	bool unflushed; /* a put was made since the last flush */
	struct ucx_early_frame *early;

	struct weft_iface *iface;
	ucp_ep_h atomic_ep;	 /* may be `ep` */
	struct ucx_count *count; /* from ucx_connect on */
	uint16_t id;
	enum ucx_lane lane;
	size_t bulk_min;
	unsigned int posted, flushing;
	/* On RDMA: the number of the first frame that no flush covers. */
	size_t unflushed_frame;
	bool flushing_frames;
	uint64_t last_transfer;
	struct ucx_requests active;   /* in UCX's hands */
	struct ucx_requests awaiting; /* bulk transfers that await the peer */

	/* For opening.c. */
	bool opening, is_leader, hello_sent, hello_received;
	/* Flushes that end once UCX has connected each endpoint, or NULL. */
	void *connecting, *atomic_connecting;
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
	bool rdma_only; /* as from the default list */
	bool has_met_peer;
	char interface[IF_NAMESIZE]; /* for UCX's TCP, or empty for any */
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
};

struct weft_key {
	ucp_rkey_h rkey;
	ucp_rkey_h atomic_rkey; /* NULL if atomics are not allowed */
	uint64_t memory;	/* the peer's id for it */
};

/* transport.c */
extern const struct weft_host *ucx_host;

/* load.c */
void ucx_load_finish(void);

/* log.c */
void ucx_log_capture(void);
void ucx_log_release(void);
/* Call it before a UCP call whose failure ucx_explain is to describe. */
void ucx_log_forget(void);
int ucx_error_code(ucs_status_t status);
/* Writes "`what`: cause" into `why`, and returns the code for `status`. */
int ucx_explain(ucs_status_t status, const char *what, char *why);

/* config.c */
bool ucx_atomics_need_worker(void);
int ucx_context_open(const struct weft_iface *iface, bool for_atomics,
		     ucp_context_h *context, char *why);

/* devices.c */

/* Appends those that UCX_NET_DEVICES allows, and returns whether there are any.
 */
bool ucx_add_rdma_ports(char *devices, size_t size);
/* FI_WEFT_IFACE's, into IF_NAMESIZE zeroed bytes. */
int ucx_read_interface(char *name, char *why);
/* Besides that one and loopback. */
bool ucx_has_other_interfaces(const char *name);

/* iface.c */
int ucx_open(struct weft_route *route, uint64_t endpoint,
	     struct weft_transport_info *info, struct weft_iface **result,
	     char *why);
void ucx_close(struct weft_iface *iface);
/* Fails in a child whose parent had UCX open when it forked. */
int ucx_check_fork(char *why);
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
/* Returns a flush that ends once `ep` is connected, or NULL if it is. */
void *ucx_connecting_start(struct weft_conn *conn, ucp_ep_h ep);
/* Returns whether that flush goes on.  If not, frees and clears it. */
bool ucx_connecting(struct weft_conn *conn, void **flush);
void ucx_opening_end(struct weft_conn *conn);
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
int ucx_unpack(struct weft_conn *conn, const void *packed, size_t length,
	       struct weft_key **result);
void ucx_release(struct weft_iface *iface, struct weft_key *key);
int ucx_revoke(struct weft_conn *conn, struct weft_memory *memory);
/* The bytes that a transfer names, or NULL unless they allow `access`. */
void *ucx_memory_resolve(struct weft_iface *iface,
			 const struct ucx_bulk_header *transfer,
			 unsigned int access);

/* rma.c */
int ucx_put(struct weft_conn *conn, const struct weft_rma *rma);
int ucx_get(struct weft_conn *conn, const struct weft_rma *rma);
int ucx_flush(struct weft_conn *conn, struct weft_op *op);

/* atomic.c */
int ucx_atomic(struct weft_conn *conn, const struct weft_atomic *atomic);
/* Runs a peer's atomic and leaves the old value in it, or refuses it. */
bool ucx_atomic_serve(struct weft_iface *iface, struct ucx_bulk_header *atomic);
void ucx_atomic_take_answer(struct ucx_request *request, uint64_t old);

/* bulk.c */

/* Takes over a request, sends its `bulk` header and awaits the answer. */
int ucx_bulk_ask(struct ucx_request *request, const void *data);
int ucx_bulk_start(struct ucx_request *request, const struct weft_rma *rma,
		   enum ucx_bulk_step step);
ucs_status_t ucx_bulk_arrived(void *argument, const void *header,
			      size_t header_length, void *data, size_t length,
			      const ucp_am_recv_param_t *param);

#endif
