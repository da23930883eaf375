/* Addresses in libfabric's FI_ADDR_STR form, as weft_name_print writes them. */
#ifndef WEFT_CM_URI_H
#define WEFT_CM_URI_H

#include "cm/name.h"

enum {
	WEFT_URI_SIZE = 320
};

/* The parts of "SCHEME://NODE:SERVICE/ENDPOINT?KEY=VALUE". */
struct weft_uri {
	const char *node, *service; /* in `text`, or NULL */
	uint64_t endpoint;	    /* 0 in a chosen name */
	bool is_whole;		    /* the text leaves nothing out */
	struct weft_name whole;	    /* and this is it */
	char text[WEFT_URI_SIZE];
};

static inline bool weft_is_uri(const char *text)
{
	return text && strstr(text, "://");
}

/* Returns false unless the scheme is Weft's or a socket's. */
bool weft_uri_parse(const char *text, struct weft_uri *uri);

/* The addresses of a domain with FI_ADDR_STR: a socket address, or "weft://"
 * and all the bytes of a name in hexadecimal.  Both return the length,
 * terminator included.  Importing returns 0 for any other text. */
size_t weft_uri_export(const struct weft_name *name, char *text);
size_t weft_uri_import(const char *text, size_t size, struct weft_name *name);

/* The text of an endpoint's own name leaves its secret out.  This asks the
 * endpoint for the whole name, which only its user on its host is told. */
int weft_name_ask(uint64_t endpoint, uint64_t timeout, struct weft_name *name,
		  char *why);

#endif
