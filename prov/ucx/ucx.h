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

#include "common/compiler.h"
#include "common/explain.h"
#include "objects.h"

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
