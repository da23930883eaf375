/*
 * The verbs transport: one reliable queue pair for each peer in use, all
 * receiving from one shared queue.
 *
 * No queue can overrun.  A work request keeps its place in the send queue until
 * its own completion or a later one has been polled, and every send queue has
 * its whole depth set aside in a completion queue, because after an error even
 * unsignalled requests complete.  credit.h explains the receive queue.
 */
#ifndef VERBS_H
#define VERBS_H

#include <stdbool.h>

#include "buffers.h"
#include "common/clock.h"
#include "common/explain.h"
#include "credit.h"
#include "pd.h"

enum {
	VERBS_BUCKETS = 1024,
	/* Set in the wr_id of send requests, above it their sequence number.
	 * A failed completion has no valid opcode to tell them by. */
	VERBS_SEND_TAG = 1,
	VERBS_POLL_BATCH = 16,
	VERBS_POST_BATCH = 16,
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
	uint32_t length;
	uint32_t flushed; /* how many of verbs_flush.ops it completes */
};

/* A word that a peer lets us read, to push our writes through to its memory. */
struct verbs_flush_word {
	uint64_t address;
	uint32_t rkey;
	uint32_t present;
};

struct weft_key {
	uint32_t rkey;
	uint32_t unused;
	struct verbs_flush_word gpu; /* of GPU memory that may be written */
};

struct weft_memory {
	struct ibv_mr *mr;
	struct ibv_mr *flush_mr; /* of weft_key.gpu, unless that is `mr` */
};

/* In the order in which they are posted. */
enum verbs_step {
	VERBS_STEP_DATA = 1 << 0,
	VERBS_STEP_GPU_FLUSH = 1 << 1,
	VERBS_STEP_NOTICE = 1 << 2, /* of put_data */
};

/* The part of a put or get that is still to be posted. */
struct verbs_transfer {
	uint32_t steps; /* enum verbs_step; zero if there is no transfer */
	enum ibv_wr_opcode opcode;
	uint8_t *local;
	size_t length, total;
	uint64_t remote;
	uint64_t data; /* of put_data */
	struct weft_key key;
	uint32_t piece_max;
	bool bounce, visible;
	const struct weft_memory *memory; /* the core's, or NULL */
	struct ibv_mr *temp_mr;		  /* until its last piece is posted */
	struct weft_op *op;
};

struct verbs_atomic {
	struct verbs_slot slot;
	struct ibv_send_wr wr;
};

/* Calls that complete with the next read.  Those from `head` to `covered` wait
 * for one that is posted. */
struct verbs_flush {
	struct weft_op **ops; /* by count & slot_mask */
	uint32_t head, covered, tail;
	bool needed; /* a write has been posted since the last read */
	struct verbs_flush_word word;
};

enum verbs_state {
	VERBS_OPEN,
	VERBS_BROKEN,  /* the core has been told */
	VERBS_CLOSING, /* disconnected, but completions may still come */
	VERBS_DRAINED, /* its last completion is in a queue already */
};

/* What waits for room in the send queue, or for credit. */
enum verbs_stall {
	VERBS_STALL_ATOMIC = 1 << 0,
	VERBS_STALL_CREDIT = 1 << 1,
	VERBS_STALL_FLUSH = 1 << 2,
	VERBS_STALL_FRAGMENTS = 1 << 3,
	VERBS_STALL_CORE = 1 << 4, /* it was told to retry */
};

struct weft_conn {
	struct ibv_qp *qp;
	struct weft_iface *iface;
	struct weft_peer *peer; /* NULL once nothing more is delivered */
	uint32_t qp_num;
	uint32_t room; /* free send queue entries that may be used */
	uint32_t posted;
	uint32_t retired;
	uint32_t signalled; /* `posted` after the last signalled request */
	bool signal_next;   /* verbs_unsent wants a completion */
	uint8_t stalled;    /* enum verbs_stall */
	LIST_ENTRY(weft_conn) bucket;
	struct verbs_credit credit;
	struct verbs_transfer transfer;

	enum verbs_state state;
	uint32_t buffers;	/* taken from the pool */
	uint32_t temp_mr_count; /* slots that hold an `mr` */
	uint32_t first_psn;
	uint32_t read_max;     /* bytes in one request */
	uint32_t after_atomic; /* `posted`, just after the last one */
	bool peer_atomics;
	/* When the core's backlog could move again: the batch's `epoch`, and
	 * whether it has begun to. */
	bool backlog_moving;
	uint64_t backlog_epoch;
	struct verbs_buffers fragments; /* of a frame, not yet posted */
	uint8_t *assembly;		/* the fragments received so far */
	size_t assembled;
	struct verbs_flush flush;
	struct verbs_atomic deferred_atomic; /* until the send queue is empty */
	struct verbs_cq *send_cq;
	LIST_ENTRY(weft_conn) transferring;

	/* Set by whichever interface reads the device's events. */
	atomic_bool last_wqe_reached;
	const char *_Atomic stopped_by;
	uint64_t closed_at;
	uint32_t polls_to_drain; /* in VERBS_DRAINED */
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

/* Why more requests are expected at once. */
enum verbs_gather {
	VERBS_GATHER_POLL = 1 << 0, /* several completions are being handled */
	VERBS_GATHER_BACKLOG = 1 << 1, /* the last poll let a backlog move */
};

/* Requests of one connection that will share a doorbell. */
struct verbs_batch {
	uint32_t
		gathering; /* enum verbs_gather; between calls, 0 means empty */
	uint32_t count;
	uint64_t epoch; /* counts the ends of VERBS_GATHER_BACKLOG */
	struct weft_conn *conn;
	struct ibv_send_wr wrs[VERBS_POST_BATCH];
	struct ibv_sge sges[VERBS_POST_BATCH];
	uint8_t inlined[VERBS_POST_BATCH][VERBS_INLINE_MAX];
};

struct weft_iface {
	/* Kept filled in, so that an inline frame sets only what varies. */
	struct ibv_send_wr inline_wr;
	struct ibv_sge inline_sge[2];
	uint32_t inline_size;
	uint32_t signal_mask; /* sequence numbers without these bits signal */
	uint32_t slot_mask;
	unsigned int until_upkeep; /* polls */
	const struct weft_host *host;

	/* the first: all receives, and the sends that fit */
	struct verbs_cq cq;
	bool has_early;
	struct ibv_wc early; /* what arm found, for the next poll */
	struct verbs_receives receives;
	struct verbs_loans loans;
	struct verbs_pool pool;
	/* Between reserve and commit: a buffer, or NULL for `long_payload`. */
	struct verbs_buffer *reserved;
	struct verbs_conns transferring;
	struct verbs_conns closing;
	uint32_t qp_count, closing_count; /* the first includes the second */
	bool has_made_qp;
	struct verbs_batch batch;

	struct weft_route *route;
	struct weft_pd *pd;
	LIST_ENTRY(weft_iface) link; /* in the pd */
	struct ibv_comp_channel *channel;
	struct verbs_events events;
	char fatal[WEFT_REASON_SIZE]; /* why nothing works any more */
	struct verbs_settings settings;
	struct verbs_port port;
	struct verbs_conns buckets[VERBS_BUCKETS]; /* by queue pair number */
	uint8_t long_payload[VERBS_MAX_FRAME];
};

/* For settings and the log.  An interface calls back through its own `host`. */
extern const struct weft_host *_Atomic verbs_core;

int verbs_explain_errno(char *why, int error, const char *action)
	__attribute__((cold));

/* conn.c */
int verbs_prepare(struct weft_iface *iface, struct weft_peer *peer,
		  struct weft_offer *offer, struct weft_conn **out, char *why);
void verbs_conn_fail(struct weft_conn *conn, int status, const char *format,
		     ...) __attribute__((cold, format(printf, 3, 4)));
/* The same when a frame is lost: none that follows it is delivered. */
void verbs_conn_cut_off(struct weft_conn *conn, int status, const char *why)
	__attribute__((cold));

static inline struct weft_conn *verbs_conn_find(const struct weft_iface *iface,
						uint32_t qp_num)
{
	struct weft_conn *conn;

	LIST_FOREACH(conn, &iface->buckets[qp_num % VERBS_BUCKETS], bucket)
		if (conn->qp_num == qp_num)
			break;
	return conn;
}

/* drain.c */
void verbs_disconnect(struct weft_conn *conn);
void verbs_conn_destroy(struct weft_conn *conn);
/* After a poll, which may have `emptied` every completion queue. */
void verbs_drain(struct weft_iface *iface, bool emptied);
/* Whether polling would destroy a queue pair. */
bool verbs_drain_is_due(const struct weft_iface *iface);

/* path.c */
/* These two return an errno. */
int verbs_qp_initialise(struct ibv_qp *qp, const struct verbs_port *port);
int verbs_qp_loop_back(struct ibv_qp *qp, const struct weft_pd *pd);
void verbs_path_offer(const struct weft_conn *conn, struct weft_offer *offer);
int verbs_connect(struct weft_conn *conn, const struct weft_offer *offer,
		  char *why);

/* frames.c */
int verbs_send(struct weft_conn *conn, const struct weft_header *header,
	       const void *payload, size_t length);
void *verbs_reserve(struct weft_conn *conn, size_t least, size_t *length);
void verbs_commit(struct weft_conn *conn, const struct weft_header *header,
		  size_t length);
/* Posts as many of a long frame's fragments as can go. */
void verbs_fragments_resume(struct weft_conn *conn);
void verbs_fragment_received(struct weft_conn *conn, const void *fragment,
			     size_t length, bool last);

/* memory.c */
int verbs_reg(struct weft_pd *pd, const struct weft_reg *reg,
	      struct weft_memory **out, struct weft_packed_key *packed,
	      char *why);
void verbs_dereg(struct weft_pd *pd, struct weft_memory *memory);
int verbs_unpack(struct weft_conn *conn, const void *packed, size_t length,
		 struct weft_key **key);
void verbs_release(struct weft_iface *iface, struct weft_key *key);
/* Logs, once, that work goes a slower way for want of registered memory. */
void verbs_warn_of_pinning(struct weft_pd *pd, const char *why);

/* rma.c */
int verbs_put(struct weft_conn *conn, const struct weft_rma *rma);
int verbs_put_data(struct weft_conn *conn, const struct weft_rma *rma,
		   uint64_t data);
int verbs_get(struct weft_conn *conn, const struct weft_rma *rma);
void verbs_transfers_resume(struct weft_iface *iface);

/* flush.c */
int verbs_flush(struct weft_conn *conn, struct weft_op *op);
size_t verbs_unsent(struct weft_conn *conn);
/* Posts a read of `word`, for which there is room. */
void verbs_flush_read(struct weft_conn *conn, struct verbs_flush_word word);
bool verbs_flush_has_room(const struct weft_conn *conn);
/* Has `op` complete once all that has been posted is visible. */
void verbs_flush_await(struct weft_conn *conn, struct weft_op *op);
void verbs_flush_resume(struct weft_conn *conn);
/* The read that `count` calls waited for has completed. */
void verbs_flush_done(struct weft_conn *conn, uint32_t count);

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
void verbs_iface_fail(struct weft_iface *iface, const char *cause)
	__attribute__((cold));

#endif
