/* This host's network interfaces, and which of them others should try first. */
#ifndef WEFT_CM_INTERFACES_H
#define WEFT_CM_INTERFACES_H

#include <net/if.h>

#include "base/settings.h"
#include "cm/name.h"

/* The addresses of `family` at which others may reach this host, best first.
 * There is one for each entry of FI_WEFT_IFACE if that is set, and one alone if
 * there is only loopback. */
int weft_interfaces_list(const struct weft_settings *settings, int family,
			 struct weft_ips *ips, char *why);
/* Sets name->ip to one address: the first of FI_WEFT_IFACE, else the one on the
 * way to `towards` if that is not NULL, else the best. */
int weft_interfaces_choose(const struct weft_settings *settings, int family,
			   const struct weft_name *towards,
			   struct weft_name *name, char *why);
/* Writes the name of the interface that has `ip` into IF_NAMESIZE bytes. */
bool weft_interface_name(const struct in6_addr *ip, char *name);

#endif
