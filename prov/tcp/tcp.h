/*
 * The tcp transport.  It adopts the socket of the handshake, so it has no
 * listener and no addresses of its own.
 *
 * A lone frame is written at once.  The rest of a burst is held in the
 * connection's outbox until the next poll, or until the flusher's timer fires.
 * Long payloads move by put: from the sender's buffer to the socket, and from
 * the socket into memory that the receiver has exposed for that one transfer.
 */
#ifndef WEFT_TCP_H
#define WEFT_TCP_H

#include <pthread.h>
#include <stdbool.h>
#include <sys/queue.h>

#define HASH_NONFATAL_OOM 1
#include <uthash.h>

#include "common/clock.h"
#include "common/compiler.h"
#include "common/explain.h"
#include "wire.h"

enum {
	TCP_INBOX_SIZE = 128 << 10,
	TCP_RANDOM_IDS = 32,
};

/* Bytes on their way to the socket: buffer[head, lead), then `borrowed`, then
 * buffer[lead, tail).  `lead` counts only while something is borrowed. */
struct tcp_outbox {
	char *buffer; /* NULL while the connection has nothing to write */
	size_t head, lead, tail;
	const char *borrowed; /* in the caller's memory */
	size_t borrowed_left;
	size_t frames; /* added since it was last empty */
	int error;     /* the errno that ended writing, or 0 */
};

/* Counts of bytes, and of frames, since the connection began. */
struct tcp_window {
	uint64_t written, frames_written; /* to the socket */
	uint64_t open_until;  /* the bytes before this leave as they are written
			       */
	uint64_t frames_left; /* those known to have left */
	uint64_t mark, frames_at_mark; /* an earlier `written`, yet to leave */
};

/* The put under way. */
struct tcp_put {
	struct weft_op *op; /* NULL: there is none */
	const char *local;  /* of the next segment, as is `remote` */
	uint64_t memory, remote;
	size_t left; /* bytes in no segment yet */
};

/* The record being read. */
struct tcp_parser {
	struct tcp_record record;
	size_t record_bytes, payload_bytes; /* read so far */
	char *payload;			    /* of a frame that came in pieces */
	uint64_t resume_at; /* the socket is left alone until then, or 0 */
	bool flooded; /* the last read was all short frames, and more wait */
};

struct weft_conn {
	struct weft_iface *iface;
	struct weft_peer *peer;
	int input, output; /* -1 until adopted */
	struct tcp_parser parser;
	struct tcp_outbox outbox; /* under iface->mutex */
	struct tcp_window window; /* the same */
	struct tcp_put put;

	/* Telling a burst from a lone frame. */
	uint64_t wrote_in; /* iface->polls at the last frame written at once */
	uint64_t wrote_at; /* and the time */
	unsigned int run;  /* such frames in close succession */
	bool bursty;	   /* the last burst was a long one */

	bool suits_bulk; /* its congestion control has been looked at */
	bool dirty;	 /* in iface->dirty */
	bool blocked;	 /* the socket is full */
	bool ended;	 /* the core has been told that it failed */
	uint32_t input_events, output_events; /* as the epoll set has them */
	LIST_ENTRY(weft_conn) dirty_link;
};

struct tcp_flusher {
	int timer_fd; /* -1 until the thread runs */
	pthread_t thread;
	bool stopping;
	bool awaited; /* a frame is held that only the timer may send */
	uint64_t due; /* when the timer was last set to fire */
};

struct weft_iface {
	/* The connection that last had news is read without asking epoll. */
	struct weft_conn *hot;
	unsigned int streak; /* its reads in a row that found something */
	size_t watched;	     /* connections that only epoll tells of */
	uint64_t polls;
	bool polling;

	/* The flusher takes it to write outboxes, and changes nothing else. */
	pthread_mutex_t mutex;
	LIST_HEAD(, weft_conn) dirty; /* those that the next poll flushes */
	char *spare;		      /* an outbox's buffer, or NULL */
	struct tcp_flusher flusher;

	struct weft_route *route;
	const struct weft_host *host;
	int epoll_fd;
	int keep_bbr;		     /* FI_WEFT_TCP_KEEP_BBR */
	struct weft_memory *exposed; /* by id */
	uint64_t ids[TCP_RANDOM_IDS];
	size_t ids_left;
	LIST_ENTRY(weft_iface) link; /* among the process's */
	char inbox[TCP_INBOX_SIZE];
};

struct weft_memory {
	uint64_t id; /* random, so that no other peer can write here */
	char *base;
	size_t length;
	bool revoked;
	UT_hash_handle hh;
};

struct weft_key {
	uint64_t memory;
};

/* iface.c */
int tcp_open(struct weft_route *route, uint64_t endpoint,
	     struct weft_transport_info *info, struct weft_iface **result,
	     char *why);
void tcp_close(struct weft_iface *iface);
int tcp_poll(struct weft_iface *iface);
int tcp_arm(struct weft_iface *iface);
/* Brings the epoll set in line with the connection's state.  Returns 0 or a
 * negative code. */
int tcp_watch(struct weft_conn *conn);

/* conn.c */
int tcp_prepare(struct weft_iface *iface, struct weft_peer *peer,
		struct weft_offer *offer, struct weft_conn **result, char *why);
int tcp_connect(struct weft_conn *conn, const struct weft_offer *offer,
		char *why);
int tcp_adopt(struct weft_conn *conn, int input, int output, char *why);
void tcp_disconnect(struct weft_conn *conn);
/* A long put is about to be written. */
void tcp_conn_suit_bulk(struct weft_conn *conn);
/* Nothing more is read or written. */
void tcp_conn_fail(struct weft_conn *conn, int status, const char *why);

/* send.c */
int tcp_send(struct weft_conn *conn, const struct weft_header *header,
	     const void *payload, size_t length);
int tcp_put(struct weft_conn *conn, const struct weft_rma *rma);
size_t tcp_unsent(struct weft_conn *conn);
/* Both are part of a poll, and return how much happened. */
int tcp_flush(struct weft_conn *conn);
int tcp_flush_dirty(struct weft_iface *iface);
/* Writes what the socket takes of every held frame.  Needs iface->mutex. */
void tcp_write_held(struct weft_iface *iface);
/* The same for one connection, which then gives up its outbox. */
void tcp_outbox_close(struct weft_conn *conn);

/* window.c.  How many written frames the kernel may not have sent yet. */
size_t tcp_window_unsent(struct weft_conn *conn);

/* receive.c.  Reads once, and returns how much happened. */
int tcp_receive(struct weft_conn *conn);

/* memory.c */
int tcp_expose(struct weft_iface *iface, void *base, size_t length,
	       unsigned int access, struct weft_memory **result,
	       struct weft_packed_key *packed, char *why);
void tcp_conceal(struct weft_iface *iface, struct weft_memory *memory);
int tcp_revoke(struct weft_conn *conn, struct weft_memory *memory);
int tcp_unpack(struct weft_conn *conn, const void *packed, size_t length,
	       struct weft_key **key);
void tcp_release(struct weft_iface *iface, struct weft_key *key);
/* NULL once it is revoked or concealed. */
const struct weft_memory *tcp_memory_find(struct weft_iface *iface,
					  uint64_t id);

/* flusher.c */

/* Has frames that are held from `now` on written soon, even if nobody polls.
 * Returns false if it cannot.  Needs iface->mutex. */
bool tcp_flusher_promise(struct weft_iface *iface, uint64_t now);
void tcp_flusher_stop(struct weft_iface *iface);

/* process.c */
void tcp_process_add(struct weft_iface *iface);
void tcp_process_remove(struct weft_iface *iface);

#endif
