/* Passive endpoints, and the connected nodes that come of them. */
#ifndef HARNESS_CONNECTION_H
#define HARNESS_CONNECTION_H

#include "event.h"

/* Each process has one.  Only the server's listens. */
struct listener {
	struct node *node; /* a domain and an event queue, with no endpoint */
	struct fid_pep *pep;
	struct node_name name; /* the server's */
};

/* Collective.  The configuration is that of the connected nodes too. */
struct listener *listener_start(int server, const struct node_config *config);
#define LISTEN(server, ...)                                                    \
	AT_LINE(listener_start(server, &(struct node_config){__VA_ARGS__}))

/* A node in the listener's domain that is yet to connect, or with the answer of
 * an FI_CONNREQ, to accept. */
struct node *listener_node(const struct listener *listener,
			   struct fi_info *request);
/* Each returns once the node is connected. */
struct node *listener_accept(const struct listener *listener);
struct node *listener_connect(const struct listener *listener);
/* Collective, for two: rank 0 accepts, and rank 1 connects. */
struct node *connection_start(const struct node_config *config);
#define CONNECT(...)                                                           \
	AT_LINE(connection_start(&(struct node_config){__VA_ARGS__}))

#endif
