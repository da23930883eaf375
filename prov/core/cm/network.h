/* The sockets of the handshake.  All are non-blocking, and closed in forked
 * children. */
#ifndef WEFT_CM_NETWORK_H
#define WEFT_CM_NETWORK_H

#include "base/settings.h"
#include "cm/name.h"

/* Whether the address is one of this host's. */
bool weft_network_is_local(const struct in6_addr *ip);
/* Whether the name is of another host.  `local` starts zeroed and keeps the
 * last address found to be this host's, which is not looked up again. */
bool weft_network_is_remote(const struct weft_name *name,
			    struct in6_addr *local);
/* The address from which this host would send to `towards`. */
bool weft_network_source(const struct weft_name *towards, struct in6_addr *ip);

/* Whether a socket's error says that the network has failed, not the peer. */
static inline bool weft_error_is_outage(int error)
{
	return error == -ETIMEDOUT || error == -EHOSTUNREACH ||
	       error == -ENETUNREACH || error == -ENETDOWN ||
	       error == -EHOSTDOWN;
}

/* These return a descriptor or a negative code. */

/* Fills in the port if it is 0.  FI_WEFT_PORT_RANGE is searched from `offset`
 * ports on, and round. */
int weft_listen_tcp(const struct weft_settings *settings,
		    struct weft_name *name, uint64_t offset, char *why);
int weft_listen_unix(const struct weft_name *name, char *why);
/* The connection may still be under way. */
int weft_connect_tcp(const struct in6_addr *ip, uint16_t port);
/* The same, from one of this host's addresses. */
int weft_connect_tcp_from(const struct in6_addr *from,
			  const struct in6_addr *ip, uint16_t port);
int weft_connect_unix(const struct weft_name *name);

/* The IP address of our end of a socket, or of the other. */
bool weft_socket_ip(int fd, bool ours, struct in6_addr *ip);

/* Has the kernel break the connection when the other host has been silent for
 * `timeout`.  A stopped process's kernel still answers. */
void weft_tcp_keep_alive(int fd, uint64_t timeout);
/* The kernel would also break it when a stopped process has left its window
 * shut for that long.  After this call it does neither, and the owner asks
 * weft_tcp_is_silent now and then. */
void weft_tcp_allow_stalls(int fd, uint64_t timeout);

/* What that function keeps from one call to the next. */
struct weft_tcp_news {
	uint32_t segments; /* received */
	uint64_t changed_at;
};

bool weft_tcp_is_silent(int fd, uint64_t timeout, struct weft_tcp_news *news);
/* How long ago the other host last sent or acknowledged anything. */
uint64_t weft_tcp_quiet_for(int fd);
/* Returns how many bytes the other host has acknowledged, and says whether any
 * are still due. */
uint64_t weft_tcp_acknowledged(int fd, bool *more);
void weft_tcp_discard_at_close(int fd);
/* Whether the other end of a Unix socket is our user, and its process, or 0 if
 * it is in a PID namespace that we cannot see. */
bool weft_unix_is_ours(int fd, int *pid);

#endif
