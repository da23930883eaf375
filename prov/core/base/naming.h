/* The name under which libfabric knows Weft, and whether a program wants it. */
#ifndef WEFT_BASE_NAMING_H
#define WEFT_BASE_NAMING_H

#include "base/common.h"

/* Of the provider, its one fabric, and the domain that leaves the choice of NIC
 * to Weft. */
#define WEFT_NAME "weft"

enum {
	WEFT_ASSUMED_NAME_SIZE = 64
};

/* FI_WEFT_PROVIDER_NAME: another provider's name, for middleware that accepts
 * only those on a list of its own.  All are empty unless it is in force. */
struct weft_assumed_name {
	char whole[WEFT_ASSUMED_NAME_SIZE]; /* "tcp", or "tcp;ofi_rxm" */
	/* libfabric registers one name, and joins the other to each answer. */
	char registered[WEFT_ASSUMED_NAME_SIZE]; /* "tcp", or "ofi_rxm" */
	char beneath[WEFT_ASSUMED_NAME_SIZE];	 /* "", or "tcp" */
};

extern struct weft_assumed_name weft_assumed_name;

/* Sets that from the setting, or says why it stays empty. */
int weft_assume_name(char *why);

static inline bool weft_has_assumed_name(void)
{
	return *weft_assumed_name.whole;
}

/* Whether FI_PROVIDER or `hinted`, a list of providers or NULL, has Weft.  To
 * give it another name is to name it. */
bool weft_provider_is_named(const char *hinted);
/* Whether that is so, or FI_WEFT_TRANSPORT is set.  Otherwise Weft stays out of
 * fi_getinfo's answer, so that installing it changes no program. */
bool weft_is_wanted(const char *hinted);
#define WEFT_NAMING_ADVICE                                                     \
	"set FI_PROVIDER=weft or FI_WEFT_TRANSPORT, or name it in the hints"
/* Whether `hinted` is for the assumed utility provider over another one. */
bool weft_is_mistaken(const char *hinted);

#endif
