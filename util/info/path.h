/* One way for data to travel, and what came of trying it. */
#ifndef WEFT_INFO_PATH_H
#define WEFT_INFO_PATH_H

#include "children.h"
#include "traffic.h"
#include "transport/nic.h"

enum verdict {
	PASSED,
	FAILED,
	SKIPPED,
	VERDICTS
};

enum {
	HOST_MEMORY = -1
};

struct path {
	const char *transport;
	const char *provider;	    /* its file */
	const struct weft_nic *nic; /* NULL for none, or for several */
	char ports[WEFT_PORTS_SIZE];
	int gpu; /* or HOST_MEMORY */

	char name[128];
	enum verdict verdict;
	char reason[WEFT_REASON_SIZE];
	struct ending ending;
	struct traffic traffic;
};

/* Fills the second half of `path`, which is from children_share. */
void path_try(struct path *path, unsigned int timeout);
/* Gives the verdict of processes that failed. */
void path_fail(struct path *path, const char *step);

void path_print_heading(void);
void path_print_row(const struct path *path);
void path_print_fields(const struct path *path);

#endif
