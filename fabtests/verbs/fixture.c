#include "fixture.h"

#include <sched.h>
#include <stdio.h>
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

struct weft_route *fixture_open_beside(const struct weft_route *first)
{
	struct weft_route *route = &fixture.routes[fixture.route_count++];

	mock_route_open_beside(route, first, 1);
	return route;
}

void fixture_load(int argc, char **argv)
{
	if (argc < 2) {
		fprintf(stderr, "usage: %s LIBWEFT-VERBS.SO [PATTERN]\n",
			argv[0]);
		exit(2);
	}
	mock_load(argv[1]);
	cmocka_set_test_filter(argv[2]);
}

void set_smallest_queues(void)
{
	mock_set("verbs_tx_depth", 2);
	mock_set("verbs_rx_depth", 2);
	mock_set("verbs_tx_buffers", 1);
	mock_set("verbs_inline", 0);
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
	for (int i = fixture.route_count; i--;)
		mock_route_close(&fixture.routes[i]);
	assert_int_equal(spy.queue_pairs, 0);
	spy = (struct spy){0};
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

struct pair join(struct weft_route *near, struct weft_route *far)
{
	struct pair pair;

	fixture_connect(near, far, &pair.near, &pair.far);
	return pair;
}

struct pair open_pair(void)
{
	struct weft_route *near = fixture_open();

	return join(near, fixture_open());
}

void stream(struct pair pair, int count, size_t length)
{
	for (int i = 0; i < count; i++)
		while (!fixture_send(pair.near, length))
			fixture_step();
	while (pair.far->received < pair.near->sent)
		fixture_step();
	assert_int_equal(pair.near->failure, 0);
}

void run_for(double seconds)
{
	for (double end = fixture_seconds() + seconds; fixture_seconds() < end;)
		fixture_step();
}

long status_kib(const char *field)
{
	FILE *file = fopen("/proc/self/status", "r");
	char line[256];
	long kib = -1;

	while (fgets(line, sizeof(line), file))
		if (!strncmp(line, field, strlen(field)))
			kib = strtol(line + strlen(field), NULL, 10);
	fclose(file);
	assert_true(kib >= 0);
	return kib;
}
