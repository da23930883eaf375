/* Interfaces of the verbs transport on a real device, and on the mock core. */
#ifndef VERBS_FIXTURE_H
#define VERBS_FIXTURE_H

#include "mock/core.h"
#include "spy.h"

#define CASE(name) cmocka_unit_test_teardown(name, fixture_clear)

enum {
	KIB = 1024,
	MIB = 1024 * KIB
};

struct pair {
	struct weft_peer *near, *far;
};

/* Takes a program's arguments: LIBWEFT-VERBS.SO [PATTERN] */
void fixture_load(int argc, char **argv);
struct weft_route *fixture_open(void);
/* In the same domain. */
struct weft_route *fixture_open_beside(const struct weft_route *first);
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

struct pair join(struct weft_route *near, struct weft_route *far);
/* Of two new interfaces. */
struct pair open_pair(void);
void set_smallest_queues(void);
/* Sends frames, and waits until all so far have arrived. */
void stream(struct pair pair, int count, size_t length);
void run_for(double seconds);
/* A line of /proc/self/status. */
long status_kib(const char *field);

#endif
