/* The host's services, and connections within one process. */
#include "mock.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

const char *mock_bulk_setting;

/* Frames are windows on this, so that checking them is cheap. */
static unsigned char noise[SHM_CHUNK + 251];

static const unsigned char *payload_of(uint64_t number)
{
	return noise + number % 251;
}

void mock_fill(void *payload, size_t length, uint64_t number)
{
	memcpy(payload, payload_of(number), length);
}

static void deliver(struct weft_peer *peer, const struct weft_header *header,
		    const void *payload, size_t length)
{
	static unsigned char sink[SHM_CHUNK];
	uint64_t number = peer->received++;

	assert_true(length <= SHM_CHUNK);
	if (peer->unchecked) {
		memcpy(sink, payload, length);
		return;
	}
	assert_int_equal(header->word[0], number);
	assert_int_equal(header->word[1], length);
	assert_int_equal(header->word[2], ~number);
	if (peer->echoes)
		assert_int_equal(mock_send(peer, length), WEFT_DONE);
	assert_int_equal(memcmp(payload, payload_of(number), length), 0);
}

static size_t deliver_cells(struct weft_peer *peer,
			    const struct weft_cell *cells, size_t count)
{
	size_t taken = 0;

	assert_true(count > 0);
	for (; taken < count && cells->length <= WEFT_CELL_PAYLOAD;
	     taken++, cells++)
		deliver(peer, &cells->header, cells->payload, cells->length);
	return taken;
}

static void record_failure(struct weft_peer *peer, int status, const char *why)
{
	peer->failure = status;
	snprintf(peer->why, sizeof(peer->why), "%s", why);
}

static void doorbell(struct weft_peer *peer)
{
	peer->doorbells++;
	if (peer->socket >= 0)
		send(peer->socket, "", 1, MSG_DONTWAIT | MSG_NOSIGNAL);
}

static int has_hung_up(struct weft_peer *peer)
{
	return peer->hung_up;
}

static void need_poll(struct weft_route *route)
{
}

static void drop_log(enum weft_log_level level, const char *format, ...)
{
}

static int setting_text(const char *name, char *value, size_t size, char *why)
{
	assert_string_equal(name, "shm_bulk");
	if (mock_bulk_setting)
		snprintf(value, size, "%s", mock_bulk_setting);
	return 0;
}

const struct weft_host mock_host = {
	.size = sizeof(mock_host),
	.deliver = deliver,
	.fail = record_failure,
	.need_poll = need_poll,
	.doorbell = doorbell,
	.log = drop_log,
	.setting_text = setting_text,
	.deliver_cells = deliver_cells,
	.has_hung_up = has_hung_up,
};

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
	*peer = (struct weft_peer){.iface = iface ? iface : mock_open(),
				   .owns_iface = !iface,
				   .socket = -1};
	*offer = (struct weft_offer){.pid = getpid()};
	if (shm_prepare(peer->iface, peer, offer, &peer->conn, peer->why))
		fail_msg("%s", peer->why);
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

void mock_disconnect(struct weft_peer *peer)
{
	if (peer->conn)
		shm_disconnect(peer->conn);
	peer->conn = NULL;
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

int mock_send(struct weft_peer *peer, size_t length)
{
	const struct weft_header header = {{peer->sent, length, ~peer->sent}};
	int ret = shm_send(peer->conn, &header,
			   length ? payload_of(peer->sent) : NULL, length);

	peer->sent += ret == WEFT_DONE;
	return ret;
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
	unsigned int seed = 1;

	for (size_t i = 0; i < sizeof(noise); i++)
		noise[i] = (unsigned char)rand_r(&seed);
	setvbuf(stdout, NULL, _IOLBF, 0);
	if (argc > 1)
		cmocka_set_test_filter(argv[1]);
	return run_ring_tests() || run_pool_tests() || run_wake_tests() ||
	       run_malformed_tests() || run_cross_tests() || run_plan_tests() ||
	       run_fill_tests() || run_limit_tests();
}
