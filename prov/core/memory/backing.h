/* The file behind memory that the application has mapped shared, as its owner
 * finds it.  window.h has the side of the peer that maps it. */
#ifndef WEFT_MEMORY_BACKING_H
#define WEFT_MEMORY_BACKING_H

#include "memory/mappings.h"

struct weft_backing {
	struct weft_mapping first;  /* of those that hold the range */
	struct weft_interval whole; /* all of them */
	uint64_t offset;	    /* of the range, in the file */
};

/* Whether the range is consecutive bytes of one file, mapped shared and with at
 * least that protection. */
bool weft_backing_find(struct weft_interval range, int protection,
		       struct weft_backing *backing);
/* An O_PATH descriptor of the file, to close with weft_fd_close; or -1.
 * Closing any other kind would drop the process's record locks on the file. */
int weft_backing_open(const struct weft_backing *backing);

#endif
