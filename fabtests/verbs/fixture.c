#include "fixture.h"

#include <sched.h>
#include <stdlib.h>
#include <string.h>

#include <time.h>
#include <unistd.h>

enum {
	MOST_ROUTES = 16,
	MOST_PEERS = 512,

	TIME_LIMIT = 60
};

static struct {
	struct weft_route routes[MOST_ROUTES];
	struct weft_peer peers[MOST_PEERS];

	int route_count, peer_count;
	double deadline;
} fixture;

double fixture_seconds(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

static void check_success(const struct weft_op *op, int status)
{
	assert_int_equal(status, 0);
}

struct weft_route *fixture_open(void)
{
	struct weft_route *route = &fixture.routes[fixture.route_count];

	mock_check_completion = check_success;
	mock_route_open(route, 1);
	fixture.route_count++;
	fixture.deadline = fixture_seconds() + TIME_LIMIT;
	return route;
}

struct weft_peer *fixture_prepare(struct weft_route *route,
				  struct weft_offer *offer)
{
	struct weft_peer *peer = &fixture.peers[fixture.peer_count++];

	*peer = (struct weft_peer){
		.route = route, .iface = route->iface, .socket = -1};
	mock_prepare_conn(peer, offer);
	return peer;
}

void fixture_connect(struct weft_route *a, struct weft_route *b,
		     struct weft_peer **at_a, struct weft_peer **at_b)
{
	static struct weft_offer offers[2];
	char why[WEFT_REASON_SIZE];

	*at_a = fixture_prepare(a, &offers[0]);
	*at_b = fixture_prepare(b, &offers[1]);
	if (mock_transport->connect((*at_a)->conn, &offers[1], why) ||
	    mock_transport->connect((*at_b)->conn, &offers[0], why))
		fail_msg("%s", why);
}

int fixture_clear(void **state)
{
	for (int i = 0; i < fixture.peer_count; i++)
		mock_disconnect(&fixture.peers[i]);
	for (int i = 0; i < fixture.route_count; i++)
		mock_route_close(&fixture.routes[i]);
	mock_unset_all();
	memset(&fixture, 0, sizeof(fixture));
	return 0;
}

/* Both ways of sending, in turn. */
bool fixture_send(struct weft_peer *peer, size_t length)
{
	return (peer->sent % 3 == 2 ? mock_send_in_place
				    : mock_send)(peer, length) == WEFT_DONE;
}

void fixture_step(void)
{
	int work = 0;

	for (int i = 0; i < fixture.route_count; i++)
		if (!fixture.routes[i].stopped)
			work += mock_poll(fixture.routes[i].iface);
	if (work)
		return;
	if (fixture_seconds() > fixture.deadline)
		fail_msg("still waiting after %d s", TIME_LIMIT);
	sched_yield();
}
