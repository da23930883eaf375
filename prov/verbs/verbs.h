/*
 * The verbs transport: one reliable queue pair for each peer, all receiving
 * from one shared queue.
 *
 * No queue can overrun.  A work request keeps its place in the send queue until
 * its own completion or a later one has been polled, and every send queue has
 * its whole depth set aside in a completion queue, because after an error even
 * unsignalled requests complete.
 */
#ifndef VERBS_H
#define VERBS_H

#include <stdbool.h>

#include "buffers.h"
#include "common/clock.h"
#include "common/explain.h"
#include "pd.h"

enum {
	VERBS_BUCKETS = 1024,
	/* Set in the wr_id of send requests, above it their sequence number.
	 * A failed completion has no valid opcode to tell them by. */
	VERBS_SEND_TAG = 1,
};

struct verbs_cq {
	struct ibv_cq *cq;
	unsigned int spare; /* entries not set aside for any queue */
	struct verbs_cq *next;
};

/* What to do when a signalled request completes.  All zero if nothing. */
struct verbs_slot {
	struct weft_op *op;
	struct verbs_buffer *buffer;
	struct ibv_mr *mr; /* whose last request this is */
	void *copy_to;	   /* gets `length` bytes of `buffer` */
	size_t length;
};

/* The part of a put or get that is still to be posted. */
struct verbs_transfer {
	uint8_t *local;
	size_t length; /* zero if there is none */
	uint64_t remote;
	uint32_t rkey;
	uint32_t piece_max;
	enum ibv_wr_opcode opcode;
	bool bounce;
	const struct ibv_mr *mr; /* the core's, or NULL */
	struct ibv_mr *temp_mr;	 /* until its last piece is posted */
	struct weft_op *op;
};

struct verbs_atomic {
	struct verbs_slot slot; /* without a buffer if there is none */
	struct ibv_send_wr wr;
};

enum verbs_state {
	VERBS_OPEN,
	VERBS_BROKEN,  /* the core has been told */
	VERBS_CLOSING, /* disconnected, but completions may still come */
	VERBS_DRAINED, /* its last completion is in a queue already */
};

struct weft_conn {
	struct ibv_qp *qp;
	struct weft_iface *iface;
	struct weft_peer *peer; /* NULL once disconnected */
	uint32_t qp_num;
	uint32_t room; /* free send queue entries that may be used */
	uint32_t posted;
	uint32_t retired;
	uint32_t buffers;	/* taken from the pool */
	uint32_t temp_mr_count; /* slots that hold an `mr` */
	LIST_ENTRY(weft_conn) bucket;

	enum verbs_state state;
	uint32_t first_psn;
	uint32_t read_max;     /* bytes in one request */
	uint32_t after_atomic; /* `posted`, just after the last one */
	uint32_t signalled;    /* `posted` after the last signalled send */
	bool signal_next;      /* verbs_unsent wants a completion */
	bool peer_atomics;
	/* Set by whichever interface reads the device's events. */
	atomic_bool last_wqe_reached;
	const char *_Atomic stopped_by;
	struct verbs_cq *send_cq;
	uint64_t closed_at;
	struct verbs_atomic deferred_atomic; /* until the send queue is empty */
	struct verbs_transfer transfer;
	LIST_ENTRY(weft_conn) transferring;
	LIST_ENTRY(weft_conn) closing;
	struct verbs_slot slots[]; /* by sequence number & slot_mask */
};

LIST_HEAD(verbs_conns, weft_conn);

/* The device's asynchronous events. */
struct verbs_events {
	int device_fd; /* our duplicate of the device's */
	/* Set by whichever interface reads them. */
	int wake_fd;
	bool pending; /* under the pd's mutex */
	const char *_Atomic fatal, *_Atomic port;
};

struct weft_iface {
	/* Kept filled in, so that an inline frame sets only what varies. */
	struct ibv_send_wr inline_wr;
	struct ibv_sge inline_sge[2];
	uint32_t inline_size;
	bool has_made_qp;
	uint32_t signal_mask; /* sequence numbers without these bits signal */
	uint32_t slot_mask;
	unsigned int until_upkeep; /* empty polls */

	/* the first: all receives, and the sends that fit */
	struct verbs_cq cq;
	bool has_early;
	struct ibv_wc early; /* what arm found, for the next poll */
	struct verbs_receives receives;
	struct verbs_pool pool;
	struct verbs_buffer *reserved; /* between reserve and commit */
	struct verbs_conns transferring;
	struct verbs_conns closing;

	const struct weft_host *host;
	struct weft_route *route;
	struct weft_pd *pd;
	LIST_ENTRY(weft_iface) link; /* in the pd */
	struct ibv_comp_channel *channel;
	struct verbs_events events;
	char fatal[WEFT_REASON_SIZE]; /* why nothing works any more */
	struct verbs_settings settings;
	struct verbs_port port;
	struct verbs_conns buckets[VERBS_BUCKETS]; /* by queue pair number */
};

struct weft_key {
	uint32_t rkey;
};

/* For settings and the log.  An interface calls back through its own `host`. */
extern const struct weft_host *_Atomic verbs_core;

int verbs_explain_errno(char *why, int error, const char *action)
	__attribute__((cold));

/* conn.c */
int verbs_prepare(struct weft_iface *iface, struct weft_peer *peer,
		  struct weft_offer *offer, struct weft_conn **out, char *why);
void verbs_disconnect(struct weft_conn *conn);
void verbs_conn_destroy(struct weft_conn *conn);
void verbs_conn_fail(struct weft_conn *conn, int status, const char *format,
		     ...) __attribute__((cold, format(printf, 3, 4)));

static inline struct weft_conn *verbs_conn_find(const struct weft_iface *iface,
						uint32_t qp_num)
{
	struct weft_conn *conn;

	LIST_FOREACH(conn, &iface->buckets[qp_num % VERBS_BUCKETS], bucket)
		if (conn->qp_num == qp_num)
			break;
	return conn;
}

/* path.c */
void verbs_path_offer(const struct weft_conn *conn, struct weft_offer *offer);
int verbs_connect(struct weft_conn *conn, const struct weft_offer *offer,
		  char *why);

/* frames.c */
int verbs_send(struct weft_conn *conn, const struct weft_header *header,
	       const void *payload, size_t length);
size_t verbs_unsent(struct weft_conn *conn);
void *verbs_reserve(struct weft_conn *conn, size_t least, size_t *length);
void verbs_commit(struct weft_conn *conn, const struct weft_header *header,
		  size_t length);

/* memory.c */
int verbs_expose(struct weft_iface *iface, void *base, size_t length,
		 unsigned int access, struct weft_memory **memory,
		 struct weft_packed_key *packed, char *why);
void verbs_conceal(struct weft_iface *iface, struct weft_memory *memory);
int verbs_reg(struct weft_pd *pd, const struct weft_reg *reg,
	      struct weft_memory **memory, struct weft_packed_key *packed,
	      char *why);
void verbs_dereg(struct weft_pd *pd, struct weft_memory *memory);
int verbs_unpack(struct weft_conn *conn, const void *packed, size_t length,
		 struct weft_key **key);
void verbs_release(struct weft_iface *iface, struct weft_key *key);
/* Logs, once, that work goes a slower way for want of registered memory. */
void verbs_warn_of_pinning(struct weft_pd *pd, const char *why);

/* rma.c */
int verbs_put(struct weft_conn *conn, const struct weft_rma *rma);
int verbs_get(struct weft_conn *conn, const struct weft_rma *rma);
void verbs_transfers_resume(struct weft_iface *iface);

/* atomic.c */
int verbs_atomic(struct weft_conn *conn, const struct weft_atomic *atomic);
/* After each completion while an atomic is deferred. */
void verbs_atomic_resume(struct weft_conn *conn);

/* progress.c */
int verbs_cq_create(struct weft_iface *iface, unsigned int least,
		    unsigned int wanted, struct verbs_cq *cq, char *why);
int verbs_poll(struct weft_iface *iface);
int verbs_arm(struct weft_iface *iface);

/* events.c */
int verbs_events_open(struct weft_iface *iface, char *why);
void verbs_events_close(struct weft_iface *iface);
void verbs_events_read(struct weft_iface *iface);
/* Only when every completion queue has just been found empty. */
void verbs_upkeep(struct weft_iface *iface);
void verbs_iface_fail(struct weft_iface *iface, const char *cause)
	__attribute__((cold));

#endif
