#include "fixture.h"

#include <sys/epoll.h>

struct weft_peer near, far;
struct weft_pd *domains[2];

static struct weft_route routes[2];
static struct weft_offer offers[2];

static void check_first(const struct weft_op *op, int status)
{
	assert_int_equal(op->completions, 0);
}

void load_transport(const char *path)
{
	mock_load(path);
	mock_polls_only = true;
	mock_check_completion = check_first;
}

struct weft_offer *offer_of(const struct weft_peer *side)
{
	return &offers[side == &far];
}

static void prepare_conn(struct weft_peer *side)
{
	mock_prepare_conn(side, offer_of(side));
}

static void open_route(struct weft_route *route, uint64_t endpoint)
{
	char why[WEFT_REASON_SIZE];

	*route = (struct weft_route){.epoll = epoll_create1(0)};
	if (mock_transport->query(&mock_host, &route->info, why))
		fail_msg("%s", why);
	route->info.host = &mock_host;
	route->info.pd = domains[route - routes];
	if (mock_transport->open(route, endpoint, &route->info, &route->iface,
				 why))
		fail_msg("%s", why);
}

static void prepare(struct weft_peer *side)
{
	struct weft_route *route = &routes[side == &far];

	open_route(route, (uintptr_t)side);
	*side = (struct weft_peer){
		.route = route, .iface = route->iface, .socket = -1};
	*offer_of(side) = (struct weft_offer){0};
	prepare_conn(side);
}

int prepare_pair(void **state)
{
	prepare(&near);
	prepare(&far);
	return 0;
}

void start_side(struct weft_peer *side, const struct weft_peer *other)
{
	if (mock_transport->connect(side->conn, offer_of(other), side->why))
		fail_msg("%s", side->why);
}

void start_pair(void)
{
	prepare_pair(NULL);
	start_side(&near, &far);
	start_side(&far, &near);
}

void start_pair_again(void)
{
	mock_disconnect(&near);
	mock_disconnect(&far);
	prepare_conn(&near);
	prepare_conn(&far);
	start_side(&near, &far);
	start_side(&far, &near);
}

int connect_pair(void **state)
{
	start_pair();
	while (!send_frame(&near, 0))
		poll_both();
	while (!send_frame(&far, 0))
		poll_both();
	while (!near.received || !far.received)
		poll_both();
	return 0;
}

void close_side(struct weft_peer *side)
{
	mock_disconnect(side);
	mock_route_close(side->route);
}

int close_pair(void **state)
{
	close_side(&near);
	close_side(&far);
	return 0;
}

int poll_side(struct weft_peer *side)
{
	return mock_poll(side->iface);
}

void poll_both(void)
{
	poll_side(&near);
	poll_side(&far);
}

int finish(int ret, struct weft_op *op)
{
	if (ret != WEFT_POSTED)
		return ret;
	while (!op->completions) {
		assert_false(near.failure);
		poll_both();
	}

	op->completions = 0;
	return op->status;
}

bool send_frame(struct weft_peer *side, size_t length)
{
	int ret = mock_send(side, length);

	assert_false(side->failure);
	return ret == WEFT_DONE;
}
