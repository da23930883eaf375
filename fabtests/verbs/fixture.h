/* Interfaces of the verbs transport on a real device, and on the mock core. */
#ifndef VERBS_FIXTURE_H
#define VERBS_FIXTURE_H

#include "mock/core.h"

struct weft_route *fixture_open(void);
struct weft_peer *fixture_prepare(struct weft_route *route,
				  struct weft_offer *offer);
void fixture_connect(struct weft_route *a, struct weft_route *b,
		     struct weft_peer **at_a, struct weft_peer **at_b);
/* Closes everything: a cmocka teardown. */
int fixture_clear(void **state);

/* Sends the connection's next frame.  Returns false for a retry. */
bool fixture_send(struct weft_peer *peer, size_t length);
/* Polls every interface that is not stopped.  Fails a test that overruns. */
void fixture_step(void);
double fixture_seconds(void);

#endif
