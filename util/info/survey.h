/* What the provider would find on this host. */
#ifndef WEFT_INFO_SURVEY_H
#define WEFT_INFO_SURVEY_H

#include "transport/selection.h"

enum {
	FINDINGS_MAX = 2 * WEFT_INSTALLED_MAX
};

struct finding {
	char name[WEFT_TRANSPORT_NAME];
	char path[PATH_MAX]; /* empty if it is not installed */
	bool usable;
	char why[WEFT_REASON_SIZE];
	size_t preference; /* from 1, or 0 if it would not be used */
	struct weft_transport_ops ops;
	struct weft_transport_info info;
};

struct survey {
	char provider[PATH_MAX]; /* empty if there is none */
	/* Why fi_getinfo would refuse, or empty. */
	char problem[WEFT_REASON_SIZE];
	struct weft_selection selection;
	bool named; /* the user gave the transports */
	size_t count;
	struct finding findings[FINDINGS_MAX];
};

/* Names a finding for each transport in `lists`, an array that ends in NULL and
 * is used up; without any, for the shipped ones and all that are installed. */
void survey_begin(struct survey *survey, char **lists);
/* These follow in this order, and load transports. */
void survey_select(struct survey *survey);
void survey_examine(const struct survey *survey, struct finding *finding);
/* The same in a child, which may crash or hang.  That becomes the problem, or
 * the finding's reason and a result of false.  What they fill in must be from
 * children_share. */
void survey_select_apart(struct survey *survey, unsigned int timeout);
bool survey_examine_apart(const struct survey *survey, struct finding *finding,
			  unsigned int timeout);

/* Has libfabric, which must not have started yet, load that provider's file. */
void survey_use_provider(const char *provider);

#endif
