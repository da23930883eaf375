/* The sockets of the handshake.  All are non-blocking, and closed in forked
 * children. */
#ifndef WEFT_CM_NETWORK_H
#define WEFT_CM_NETWORK_H

#include "base/settings.h"
#include "cm/name.h"

/* The same for processes of one user in one network namespace. */
uint64_t weft_network_host(void);
/* Whether a name is on this host, as far as can be told without connecting. */
bool weft_network_is_local(const struct weft_name *name, uint64_t host);

/* Sets name->ip to the address at which others can reach this host: the one
 * FI_WEFT_IFACE names, else that on the way to `towards` if it is not NULL. */
int weft_network_choose(const struct weft_settings *settings, int family,
			const struct weft_name *towards, struct weft_name *name,
			char *why);

/* These return a descriptor or a negative code. */

/* Fills in the port if it is 0. */
int weft_listen_tcp(const struct weft_settings *settings,
		    struct weft_name *name, char *why);
int weft_listen_unix(const struct weft_name *name, char *why);
/* The connection may still be under way. */
int weft_connect_tcp(const struct weft_name *name, char *why);
int weft_connect_unix(const struct weft_name *name, char *why);

/* Has the kernel break the connection when the other host has been silent for
 * `timeout`.  A stopped process's kernel still answers. */
void weft_tcp_keep_alive(int fd, uint64_t timeout);
/* Whether the other end of a Unix socket is our user, and its process, or 0 if
 * it is in a PID namespace that we cannot see. */
bool weft_unix_is_ours(int fd, int *pid);

#endif
