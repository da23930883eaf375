/* Reading a node's event queue. */
#ifndef HARNESS_EVENT_H
#define HARNESS_EVENT_H

#include "node.h"

enum {
	EVENT_DATA_MAX = 512
};

struct event {
	uint32_t type; /* 0 for an error */
	int error;
	struct fid *fid;
	struct fi_info *info; /* of FI_CONNREQ */
	void *context;	      /* of FI_JOIN_COMPLETE, or an error */
	/* Private data: a connection's, or a rejection's. */
	char data[EVENT_DATA_MAX];
	size_t size;
	char text[EVENT_DATA_MAX]; /* fi_eq_strerror's, for an error */
};

bool event_poll(struct node *node, struct event *event);
struct event event_next(struct node *node);
/* The next one, which must have that type, or be that error. */
struct event event_expect(struct node *node, uint32_t type);
struct event event_expect_error(struct node *node, int error);

#endif
