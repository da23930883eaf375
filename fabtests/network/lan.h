/* Each process as a host, with whatever interfaces the case gives it. */
#ifndef NETWORK_LAN_H
#define NETWORK_LAN_H

#include "../conformance/extension.h"
#include "../faults/scene.h"
#include "common.h"

#define LAN_CASE(group, title, processes)                                      \
	TEST(group, title, processes, .weft_only = true, .fatal = true)

/* Collective, and before libfabric.  Gives the process a host that has only
 * loopback. */
void lan_enter(void);
/* Collective.  Joins the hosts by an interface called wire: rank 0 is
 * 192.0.2.1 or 2001:db8::1, and so on. */
void lan_join(bool ipv6);
/* An interface that is running, and swallows what is sent to its network. */
void lan_add_dead_end(const char *name, const char *format, ...)
	__attribute__((format(printf, 2, 3)));

/* Carries each connection to `port` of this host on to another, as ssh -L does.
 */
void lan_forward(int port, const char *to_host, int to_port);

/* An endpoint at that port of every address. */
struct node *lan_open_server(const char *service);
void lan_insert(struct node *node, int rank, const char *host,
		const char *service);

#endif
