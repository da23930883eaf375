/*
 * Flow control by receive buffer, so that nobody meets "receiver not ready".
 *
 * Whatever takes a receive buffer costs one credit.  A peer's window is the
 * number of buffers that we keep for it: a few of its own, and a loan from
 * those that all share.
 *
 *     window = credit that it has, or has spent on the way here + owed
 *
 * Every send pays what is owed, in its immediate data.  When over half the
 * window is owed, an UPDATE pays it, and resizes the loan.
 *
 * An UPDATE costs no credit, or two peers could each wait for the other's.  One
 * more buffer is kept for it, so only one may be on its way.  We know that it
 * has arrived when the peer spends credit that it brought, and until then the
 * peer has no need of another.
 *
 * A peer whose every frame is answered is never owed that much, so loans also
 * grow with the count of frames.
 *
 * When loans run short, idle peers are sent a RECALL and answer with a RETURN.
 * Nobody waits for that: a peer can always go on with its own buffers.
 */
#ifndef VERBS_CREDIT_H
#define VERBS_CREDIT_H

#include <endian.h>
#include <stdbool.h>
#include <sys/queue.h>

#include <weft/transport.h>

enum {
	VERBS_WINDOW_MIN = 3,
	VERBS_PEER_BUFFERS = VERBS_WINDOW_MIN + 1,
	VERBS_RENEW_INTERVAL = 64, /* frames */

	/* A send's immediate data, from the lowest bit: credit granted, credit
	 * returned, and its kind. */
	VERBS_CREDIT_BITS = 12,
	VERBS_WINDOW_MAX = (1 << VERBS_CREDIT_BITS) - 1,
	VERBS_KIND_SHIFT = 2 * VERBS_CREDIT_BITS,
};

enum verbs_kind {
	VERBS_FRAME,
	VERBS_FRAGMENT,
	VERBS_LAST_FRAGMENT,
	VERBS_NOTICE, /* a header with put_data's data and length */
	/* These have no bytes. */
	VERBS_UPDATE,
	VERBS_RECALL,
	VERBS_RETURN,
};

struct verbs_credit {
	uint32_t left; /* ours, to send with */
	bool recalled; /* the peer wants it back */

	/* The peer's. */
	bool listed;
	uint32_t owed;
	uint32_t window;
	uint32_t spent; /* that we have seen, ever */
	uint32_t
		before_update; /* the most that it can spend without the last */
	uint64_t updated_at;
	TAILQ_ENTRY(weft_conn) link;
};

/* The receive buffers that an interface lends. */
struct verbs_loans {
	uint32_t lent;
	/* The peers that share them, least recently updated first. */
	TAILQ_HEAD(, weft_conn) list;
	uint32_t listed_count, lent_to_listed;
};

/* Sets buffers aside for a new connection, which is not yet in `qp_count`. */
int verbs_credit_open(struct weft_conn *conn, char *why);
/* It is no longer recalled. */
void verbs_credit_unlist(struct weft_conn *conn);
/* Its queue pair has gone. */
void verbs_credit_close(struct weft_conn *conn);
/* Posts the UPDATE or RETURN that is due, or stalls until it can. */
void verbs_credit_review(struct weft_conn *conn);
/* The peer is busy.  What its loan grows by is owed to it. */
void verbs_credit_renew(struct weft_conn *conn);
/* A RETURN has come. */
void verbs_credit_take_back(struct weft_conn *conn, uint32_t count);

/* The immediate data for the next send. */
static inline uint32_t verbs_credit_pay(struct verbs_credit *credit,
					enum verbs_kind kind)
{
	uint32_t owed = credit->owed;

	credit->owed = 0;
	return htobe32((uint32_t)kind << VERBS_KIND_SHIFT | owed);
}

static inline void verbs_credit_charge(struct verbs_credit *credit,
				       uint32_t count)
{
	credit->spent += count;
	credit->owed += count;
}

static inline bool verbs_credit_is_due(const struct verbs_credit *credit)
{
	return credit->owed > credit->window / 2;
}

#endif
