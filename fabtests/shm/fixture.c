/* Connections within one process. */
#include "fixture.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

struct weft_iface *mock_open(void)
{
	static uint32_t opened;
	uint64_t endpoint = (uint64_t)getpid() << 32 | ++opened;
	struct weft_transport_info info = {0};
	struct weft_iface *iface = NULL;
	char why[WEFT_REASON_SIZE];

	if (weft_transport.query(&mock_host, &info, why) ||
	    weft_transport.open(NULL, endpoint, &info, &iface, why))
		fail_msg("%s", why);
	return iface;
}

void mock_prepare(struct weft_peer *peer, struct weft_iface *iface,
		  struct weft_offer *offer)
{
	static struct weft_route any = {.info.max_frame = SHM_CHUNK};

	*peer = (struct weft_peer){.route = &any,
				   .iface = iface ? iface : mock_open(),
				   .owns_iface = !iface,
				   .socket = -1};
	*offer = (struct weft_offer){.pid = getpid()};
	mock_prepare_conn(peer, offer);
}

void mock_close_offer(struct weft_offer *offer)
{
	while (offer->fd_count)
		close(offer->fds[--offer->fd_count]);
}

int mock_connect(struct weft_peer *peer, struct weft_offer *offer)
{
	int ret = shm_connect(peer->conn, offer, peer->why);

	mock_close_offer(offer);
	return ret;
}

void mock_close(struct weft_peer *peer)
{
	mock_disconnect(peer);
	if (peer->owns_iface)
		shm_iface_close(peer->iface);
	if (peer->socket >= 0)
		close(peer->socket);
	peer->owns_iface = false;
	peer->socket = -1;
}

void pair_open(struct pair *pair, struct weft_iface *iface)
{
	struct weft_offer from_a, from_b;

	mock_prepare(&pair->a, iface, &from_a);
	mock_prepare(&pair->b, NULL, &from_b);
	assert_int_equal(mock_connect(&pair->a, &from_b), 0);
	assert_int_equal(mock_connect(&pair->b, &from_a), 0);
}

void pair_close(struct pair *pair)
{
	mock_close(&pair->a);
	mock_close(&pair->b);
}

bool pair_relax(struct pair *pair)
{
	for (int i = 0; i < 1000; i++) {
		assert_int_equal(mock_send(&pair->a, 8), WEFT_DONE);
		mock_drain(&pair->b);
		assert_int_equal(mock_send(&pair->b, 8), WEFT_DONE);
		mock_drain(&pair->a);
	}
	return !((pair->a.conn->state | pair->b.conn->state) &
		 (SHM_FENCE_FRAMES | SHM_FENCE_ROOM));
}

uint64_t mock_flood(struct weft_peer *peer, size_t length)
{
	uint64_t before = peer->sent;

	while (mock_send(peer, length) == WEFT_DONE)
		assert_true(peer->sent - before <= SHM_SLOTS);
	return peer->sent - before;
}

void mock_drain(struct weft_peer *peer)
{
	while (shm_poll(peer->iface))
		continue;
}

void mock_idle(struct weft_iface *iface)
{
	int found = 0;

	for (int i = 0; i < 40000; i++)
		found += shm_poll(iface);
	assert_int_equal(found, 0);
}

int main(int argc, char **argv)
{
	mock_transport = &weft_transport;
	setvbuf(stdout, NULL, _IOLBF, 0);
	if (argc > 1)
		cmocka_set_test_filter(argv[1]);
	return run_ring_tests() || run_pool_tests() || run_wake_tests() ||
	       run_malformed_tests() || run_cma_tests() || run_plan_tests() ||
	       run_placement_tests() || run_limit_tests();
}
