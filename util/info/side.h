/* The two hosts, and what each tells the other of itself. */
#ifndef WEFT_INFO_SIDE_H
#define WEFT_INFO_SIDE_H

#include "link.h"
#include "survey.h"

enum role {
	CLIENT_SIDE,
	SERVER_SIDE,
	SIDES
};

extern const char *const role_names[SIDES];

struct names {
	size_t count;
	char all[FINDINGS_MAX][WEFT_TRANSPORT_NAME];
};

/* All its texts are printable. */
struct side {
	char host[HOST_NAME_MAX + 1];
	char release[32];
	unsigned int wire_version;
	unsigned int timeout; /* its --timeout, or 0 */
	struct names list;    /* FI_WEFT_TRANSPORT or the default */
	struct names operands;
};

/* What every step between two hosts works with. */
struct hosts {
	enum role role; /* ours */
	struct side sides[SIDES];
	struct link link;
	unsigned int timeout;  /* of one step, in seconds: the same on both */
	struct survey *survey; /* from children_share */
	bool show_logs;
};

static inline enum role other(enum role role)
{
	return role == CLIENT_SIDE ? SERVER_SIDE : CLIENT_SIDE;
}

bool names_have(const struct names *names, const char *name);
/* Adds those that are new, as far as there is room. */
void names_merge(struct names *names, const struct names *more);
/* Returns `text`, of NAMES_TEXT_SIZE bytes, with commas between the names. */
const char *names_join(const struct names *names, char *text);
#define NAMES_TEXT_SIZE (FINDINGS_MAX * WEFT_TRANSPORT_NAME)

/* Describes this host, once the survey has made its selection. */
void side_describe(const struct survey *survey, unsigned int timeout,
		   struct side *side);
/* Fills in the other side, unless the link has a fault. */
void sides_swap(struct hosts *hosts);

#endif
