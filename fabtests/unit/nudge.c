/* When a local peer's doorbell is rung.  The clock, the transport and the
 * doorbell are stand-ins. */
#include "ep/nudge.h"

#include "ep/peer_cm.h"
#include "unit.h"

static struct weft_ep ep;
static struct weft_route route;
static struct weft_peer other;
static struct weft_cm_sock sock;
static struct weft_op op;
static uint64_t now;
static int rings, looks_at_the_clock;
static bool unread, asleep;

uint64_t weft_now(void)
{
	looks_at_the_clock++;
	return now;
}

void weft_peer_doorbell(struct weft_peer *peer)
{
	assert_ptr_equal(peer, &other);
	rings++;
}

static int undelivered(struct weft_conn *conn, size_t index,
		       struct weft_header *header)
{
	return unread ? 0 : -FI_ENOENT;
}

static uint32_t flags(struct weft_conn *conn)
{
	return asleep ? WEFT_TRANSPORT_ASLEEP : 0;
}

static int set_up(void **state)
{
	ep = (struct weft_ep){0};
	route.ops.undelivered = undelivered;
	route.ops.flags = flags;
	other = (struct weft_peer){
		.ep = &ep,
		.state = WEFT_PEER_CONNECTED,
		.sock = &sock,
		.conn = {.route = &route, .flags = WEFT_TRANSPORT_LOCAL}};
	TAILQ_INIT(&other.awaiting);
	TAILQ_INIT(&other.inflight);
	now = WEFT_SECOND;
	rings = looks_at_the_clock = 0;
	unread = true;
	asleep = false;
	return 0;
}

static void begin(struct weft_ops *list)
{
	weft_nudge_open(&other);
	TAILQ_INSERT_TAIL(list, &op, link);
	weft_nudge_note(&other);
}

/* Checks once a microsecond, and returns the rings so far. */
static int wait_us(int time)
{
	for (; time--; now += WEFT_US)
		weft_nudge_check(&ep);
	return rings;
}

static void an_unread_request_rings_once(void **state)
{
	begin(&other.awaiting);
	assert_int_equal(wait_us(10), 0);
	assert_int_equal(wait_us(20), 1);
	assert_int_equal(wait_us(1000), 1);
	weft_nudge_note(&other);
	assert_int_equal(wait_us(30), 2);
}

static void a_rendezvous_waits_longer(void **state)
{
	begin(&other.inflight);
	assert_int_equal(wait_us(150), 0);
	assert_int_equal(wait_us(100), 1);
}

static void a_peer_that_answers_costs_nothing(void **state)
{
	begin(&other.awaiting);
	for (int i = 0; i < 1000; i++) {
		weft_nudge_note(&other);
		wait_us(1);
	}
	TAILQ_REMOVE(&other.awaiting, &op, link);
	assert_int_equal(wait_us(1000), 0);
	assert_int_equal(looks_at_the_clock, 0);
	assert_true(LIST_EMPTY(&ep.awaited_peers));
}

static void not_one_that_has_read_everything(void **state)
{
	unread = false;
	begin(&other.awaiting);
	assert_int_equal(wait_us(1000), 0);
}

/* The frame itself has rung. */
static void not_one_that_sleeps(void **state)
{
	asleep = true;
	begin(&other.awaiting);
	assert_int_equal(wait_us(1000), 0);
}

static void not_one_on_another_host(void **state)
{
	other.conn.flags = 0;
	begin(&other.awaiting);
	assert_int_equal(wait_us(1000), 0);
}

static void a_closed_connection_is_forgotten(void **state)
{
	begin(&other.awaiting);
	wait_us(5);
	weft_nudge_close(&other);
	weft_nudge_note(&other);
	assert_true(LIST_EMPTY(&ep.awaited_peers));
}

#define CASE(name) cmocka_unit_test_setup(name, set_up)
UNIT_MAIN(CASE(an_unread_request_rings_once), CASE(a_rendezvous_waits_longer),
	  CASE(a_peer_that_answers_costs_nothing),
	  CASE(not_one_that_has_read_everything), CASE(not_one_that_sleeps),
	  CASE(not_one_on_another_host), CASE(a_closed_connection_is_forgotten))
