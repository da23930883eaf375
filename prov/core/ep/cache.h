/*
 * An endpoint's connections are a cache.  When descriptors, or something that a
 * transport needs, run short, the idle ones are parked, least recently used
 * first, and new ones wait their turn.
 *
 * A reserve of descriptors is left to the application.  Callers may use half of
 * it: otherwise two that are both short could each wait in the other's backlog.
 */
#ifndef WEFT_EP_CACHE_H
#define WEFT_EP_CACHE_H

#include "cm/listener.h"
#include "transport/route.h"

TAILQ_HEAD(weft_peers, weft_peer);

struct weft_cache {
	/* Peers connected through a socket, least recently used first. */
	struct weft_peers connected;
	_Atomic size_t count;
	size_t parking;	   /* of those, how many are being parked */
	size_t unreviewed; /* and how many are newer than the last review */
	struct weft_peers waiting; /* peers whose handshake waits its turn */

	uint64_t due;	      /* when to try those again */
	uint64_t pause;	      /* nanoseconds between tries */
	uint64_t asked_at;    /* when a peer was last asked to park */
	uint64_t admitted_at; /* when a socket was last allowed */
	/* The first shortage since a connection opened or closed, and the last.
	 */
	uint64_t short_since, short_at;
	uint64_t watch_due; /* when to see whether parked peers are alive */

	/* Endpoints share the process's limit. */
	atomic_bool pressed; /* another is short, and has nothing idle */
	LIST_ENTRY(weft_cache) link;
};

/* A peer's part. */
struct weft_cache_entry {
	TAILQ_ENTRY(weft_peer) link;
	struct weft_peers *queue; /* the one that it is in, or NULL */
	uint64_t traffic;	  /* at the last review */
};

struct weft_ep;

void weft_cache_init(struct weft_cache *cache);
/* In between these two, other endpoints may wake this one. */
void weft_cache_enlist(struct weft_cache *cache);
void weft_cache_delist(struct weft_cache *cache);
/* Acts on what is due, and returns when to be called again. */
uint64_t weft_cache_run(struct weft_ep *ep);

/* The peer's connection has opened. */
void weft_cache_add(struct weft_peer *peer);
/* Its connection, or its handshake, has ended. */
void weft_cache_remove(struct weft_peer *peer);
/* It is in use. */
void weft_cache_touch(struct weft_peer *peer);
void weft_cache_on_parked(struct weft_ep *ep);
/* The application has removed its address, so it is parked once it is idle.
 * One behind NAT may have a request waiting, and stays until there is a
 * shortage. */
void weft_cache_release(struct weft_peer *peer);
/* The timer of a peer that is connected. */
void weft_cache_on_timer(struct weft_peer *peer);

/* weft_listener.room. */
enum weft_room weft_cache_room(struct weft_listener *listener);
/* Whether the peer may be dialled now.  If not, it waits. */
bool weft_cache_admit(struct weft_peer *peer);
/* Has weft_handshake_resume called later. */
void weft_cache_wait(struct weft_peer *peer);
/* Parks some connections: of that route, or with NULL of any.  Returns false if
 * that has not helped for FI_WEFT_TIMEOUT. */
bool weft_cache_relieve(struct weft_ep *ep, const struct weft_route *route);

#endif
