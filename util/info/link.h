/*
 * The socket between a server and its client.  It carries lines of printable
 * ASCII: a word, and then fields, each after a tab.  The client's greeting
 * comes first.  After the server's, both send each line and then read the
 * other's.
 *
 *     weft-info VERSION                                  meeting.c
 *     host      NAME RELEASE WIRE TIMEOUT LIST OPERANDS  side.c
 *   for each transport, and then for the job:
 *     obstacle  REASON                                   trial.c
 *     unless there is one, for each side as the caller:
 *       address HEX                                      attempt.c
 *       outcome RESULT TRANSPORT REASON
 *
 * The greeting keeps its form in every version.
 */
#ifndef WEFT_INFO_LINK_H
#define WEFT_INFO_LINK_H

#include "cm/ip.h"

enum {
	LINK_VERSION = 1,
	LINK_LINE_SIZE = 8192,
	LINK_FIELDS_MAX = 6,
};

struct link {
	int fd;
	char address[WEFT_IP_TEXT]; /* of the other end */
	/* What the other end did wrong, as in "hung up".  Once this is set,
	 * nothing is sent or received. */
	char fault[WEFT_REASON_SIZE];
	/* Of the last line received, and valid until the next. */
	const char *fields[LINK_FIELDS_MAX];

	char line[LINK_LINE_SIZE];
	size_t length; /* of a line that has come in part */
};

void link_open(struct link *link, int fd);
void link_close(struct link *link);

/* `fields` ends in NULL. */
void link_send(struct link *link, const char *word, const char *const *fields);
/* Returns whether a line with `word` and `count` fields has come.  It does not
 * wait, and any other line is a fault. */
bool link_poll(struct link *link, const char *word, size_t count);
/* The same, and it is a fault if none comes in time. */
bool link_receive(struct link *link, const char *word, size_t count,
		  unsigned int timeout);
/* Reads a field as a number.  Anything else, or over `most`, is a fault. */
unsigned int link_number(struct link *link, size_t field, unsigned int most);
/* Notes the fault of a field that makes no sense. */
void link_reject(struct link *link);

/* Copies what fits, with a stand-in for each byte that a line cannot hold. */
void copy_printable(char *to, size_t size, const char *text);
/* Returns `text`, of WEFT_IP_TEXT bytes, as --connect would take it. */
const char *ip_text(const struct in6_addr *ip, char *text);

#endif
