/* What FI_WEFT_TRANSPORT comes to on this host. */
#ifndef WEFT_TRANSPORT_SELECTION_H
#define WEFT_TRANSPORT_SELECTION_H

#include "base/naming.h"
#include "base/settings.h"
#include "transport/nic.h"
#include "transport/registry.h"

enum {
	WEFT_ROUTE_MAX = 8
};

struct weft_choice {
	char name[WEFT_TRANSPORT_NAME];
	bool deferred; /* installed, and not loaded until a peer needs it */
	bool usable;
	char why[WEFT_REASON_SIZE]; /* it is not usable */
};

struct weft_selection {
	size_t count;
	struct weft_choice choices[WEFT_ROUTE_MAX]; /* in order of preference */
	bool by_name;			  /* FI_WEFT_TRANSPORT gave the list */
	char rdma_ports[WEFT_PORTS_SIZE]; /* as in struct weft_transport_info */
	bool holds_neighbours;		  /* until weft_info_release */

	/* Whether any usable transport: */
	bool local;	   /* reaches only this host */
	bool remote;	   /* may reach other hosts */
	bool rdma;	   /* may do that through `rdma_ports` */
	bool needs_tcp;	   /* needs the handshake to do that */
	bool needs_socket; /* needs the handshake at all */
	bool manual;	   /* cannot be called by the service thread */
};

/* Fails if a name is unknown or nothing listed can work. */
int weft_select(const struct weft_settings *settings,
		const struct weft_host *host, struct weft_selection *selection,
		char *why);
/* The same, with these RDMA ports in place of the nearest, unless NULL. */
int weft_select_on(const char *rdma_ports, const struct weft_settings *settings,
		   const struct weft_host *host,
		   struct weft_selection *selection, char *why);

/* Loads and queries one of the choices. */
int weft_selection_load(const struct weft_selection *selection, size_t index,
			const struct weft_host *host,
			struct weft_transport_ops *ops,
			struct weft_transport_info *info, char *why);

/* Loads deferred transports until one is usable, so that this happens on the
 * application's thread. */
void weft_selection_preload(const struct weft_selection *selection,
			    const struct weft_host *host);

#endif
