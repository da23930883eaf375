/*
 * An FI_EP_MSG endpoint: one with a single peer, at slot 0 while it is
 * connected.
 *
 * The applications agree on a socket to the passive endpoint, as cm/cm_msg.h
 * shows.  The usual handshake then goes on over the same socket, between the
 * two endpoints' own names.  The connection is never parked or made again.
 */
#ifndef WEFT_EP_CONNECTED_H
#define WEFT_EP_CONNECTED_H

#include "cm/dial.h"
#include "ep/ep.h"

enum weft_connected_state {
	WEFT_CONNECTED_IDLE,
	WEFT_CONNECTED_DIALLING,
	WEFT_CONNECTED_PENDING,	  /* the other application has the request */
	WEFT_CONNECTED_HANDSHAKE, /* both have agreed */
	WEFT_CONNECTED_OPEN,
	WEFT_CONNECTED_ENDED,
};

struct weft_connected {
	struct weft_ep *ep;
	enum weft_connected_state state;
	struct weft_av_table table;
	struct weft_peer *peer;	     /* held, from the handshake on */
	struct weft_name dest_addr;  /* of its fi_info, or zero */
	struct weft_name shown_peer; /* for fi_getpeer */
	struct weft_cm_data data;    /* to send, and later for FI_CONNECTED */
	struct weft_dial dial;	     /* while it is dialling */
	uint64_t due;	/* of the dial's timer, and later of the flush's */
	uint64_t polls; /* ep->polls at the last tick of that */
	unsigned int ticks;
	struct weft_cm_sock *sock; /* while the request is pending, or kept */
	const struct fid *request; /* the one that it was opened to accept */
};

/* Before weft_ep_init. */
int weft_connected_create(struct weft_ep *ep);
/* After weft_ep_close, or a weft_ep_init that failed. */
void weft_connected_destroy(struct weft_ep *ep);

/* Cuts the application's private data down to what a message holds. */
struct weft_cm_data weft_cm_data_of(const void *bytes, size_t size);
/* What fi_getname gives.  The endpoint has listened. */
struct weft_name weft_connected_name(const struct weft_ep *ep);
/* Whom a CONNECT is from, as the application is to see it. */
struct weft_name weft_connect_source(const struct weft_conn_request *request);

/* The endpoint is enabled and idle.  An event tells how these two end.  The
 * second takes over the request's socket. */
void weft_connected_connect(struct weft_ep *ep, const struct weft_name *to,
			    const struct weft_cm_data *data);
void weft_connected_accept(struct weft_ep *ep,
			   struct weft_conn_request *request,
			   const struct weft_cm_data *data);
/* Takes the lock itself. */
int weft_connected_shutdown(struct weft_ep *ep);

/* The client goes on without its socket.  That stays open until the connection
 * is, or else the server would call back and be connected last. */
void weft_connected_keep_sock(struct weft_peer *peer);
/* Whether a call from that name is part of its handshake. */
bool weft_connected_awaits(const struct weft_ep *ep,
			   const struct weft_name *from);
void weft_connected_on_sock(struct weft_ep *ep, struct weft_cm_sock *sock);
/* Returns when to be called again. */
uint64_t weft_connected_run_timer(struct weft_ep *ep);

extern const struct weft_protocol weft_connected_protocol;

#endif
