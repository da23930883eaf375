/* The parts of fi_getinfo. */
#ifndef WEFT_FABRIC_INFO_H
#define WEFT_FABRIC_INFO_H

#include <net/if.h>

#include "cm/name.h"
#include "fabric/provider.h"
#include "transport/nic.h"

struct weft_query {
	uint32_t version;
	const char *node, *service;
	uint64_t flags;
	enum fi_ep_type type; /* of the entries being made */
	struct fi_info hints; /* no attribute structure is NULL */
	struct weft_settings settings;
	struct weft_selection selection;
	/* The source's interface if the answer shows it, and its card. */
	char interface[IF_NAMESIZE];
	bool has_card;
	struct weft_nic card;
};

/* Each of these logs the field, the value asked and the value offered if it
 * returns false. */
bool weft_hint_refuse(const char *field, const char *asked,
		      const char *offered);
bool weft_hint_limit(const char *field, size_t asked, size_t offered);
bool weft_hint_name(const char *field, const char *asked);
bool weft_hint_bits(const char *field, enum fi_type type, uint64_t asked,
		    uint64_t offered);
bool weft_hint_refuse_value(const char *field, enum fi_type type,
			    unsigned int asked, const char *offered);

bool weft_hint_ep_type(enum fi_ep_type asked);

/* The capabilities that an endpoint of that type cannot have. */
uint64_t weft_caps_lacking(enum fi_ep_type type);
/* Sets an address of an fi_info, unless the name's version is 0. */
int weft_info_export(uint32_t format, const struct weft_name *name,
		     void **address, size_t *size);

/* Under an assumed name, a domain is named after its network interface. */
bool weft_names_interface(const char *domain_name);

/* Each fills in its part of `info`. */
bool weft_info_caps(const struct weft_query *query, struct fi_info *info);
/* This sets query->interface and its card too. */
int weft_info_addresses(struct weft_query *query, struct fi_info *info);

/* Makes the answer: a named copy of `model` for each NIC that the hints allow.
 */
int weft_info_nics(const struct weft_query *query, const struct fi_info *model,
		   struct fi_info **info);
/* weft_configure for a domain on that entry, until weft_info_release. */
int weft_info_configure(const struct fi_info *info,
			struct weft_settings *settings,
			struct weft_selection *selection);
void weft_info_release(const struct weft_selection *selection);

/* `wanted` if it is open and ours.  For NULL, the first that was opened. */
struct fid_fabric *weft_fabric_find(const struct fid_fabric *wanted);

#endif
