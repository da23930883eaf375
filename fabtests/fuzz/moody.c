#include "moody.h"

#include <fcntl.h>
#include <sys/eventfd.h>

#include "ep/park.h"
#include "ep/peer_cm.h"

struct weft_iface {
	struct weft_route *route;
	LIST_HEAD(, weft_conn) conns;
	bool polling;
};

struct weft_conn {
	struct weft_iface *iface;
	struct weft_peer *peer;
	bool connected;
	LIST_ENTRY(weft_conn) link;
};

struct input script;
static struct weft_iface ifaces[WEFT_ROUTE_MAX];

bool one_in(unsigned int chances)
{
	return choose(&script, chances) == chances - 1;
}

static int mock_open(struct weft_route *route, uint64_t endpoint,
		     struct weft_transport_info *info,
		     struct weft_iface **iface, char *why)
{
	*iface = &ifaces[route->index];
	(*iface)->route = route;
	return 0;
}

static void mock_close(struct weft_iface *iface)
{
	REQUIRE(LIST_EMPTY(&iface->conns));
}

static struct weft_conn *new_conn(struct weft_iface *iface,
				  struct weft_peer *peer, bool connected)
{
	struct weft_conn *conn = malloc(sizeof(*conn));

	*conn = (struct weft_conn){
		.iface = iface, .peer = peer, .connected = connected};
	LIST_INSERT_HEAD(&iface->conns, conn, link);
	return conn;
}

static void free_conn(struct weft_conn *conn)
{
	LIST_REMOVE(conn, link);
	free(conn);
}

void maybe_fail(struct weft_peer *peer)
{
	if (one_in(16))
		weft_peer_transport_failed(peer, -FI_EIO, "broken");
}

static int mock_prepare(struct weft_iface *iface, struct weft_peer *peer,
			struct weft_offer *offer, struct weft_conn **conn,
			char *why)
{
	if (one_in(8))
		return weft_explain(why, one_in(2) ? -FI_ENOMEM : -FI_EMFILE,
				    "no");
	*conn = new_conn(iface, peer, false);
	offer->fds[offer->fd_count++] = eventfd(0, 0);
	maybe_fail(peer);
	return 0;
}

static int mock_connect(struct weft_conn *conn, const struct weft_offer *offer,
			char *why)
{
	REQUIRE(!conn->connected && offer->length <= WEFT_OFFER_SIZE);
	for (int i = 0; i < offer->fd_count; i++)
		REQUIRE(fcntl(offer->fds[i], F_GETFD) >= 0);
	maybe_fail(conn->peer);
	conn->connected = !one_in(8);
	return conn->connected ? 0 : weft_explain(why, -FI_EIO, "no");
}

static int mock_dial(struct weft_iface *iface, struct weft_peer *peer,
		     const struct weft_location *location, const void *greeting,
		     size_t length, struct weft_conn **conn, char *why)
{
	if (one_in(4))
		return weft_explain(why, -FI_EHOSTUNREACH, "no");
	*conn = new_conn(iface, peer, true);
	return 0;
}

static void mock_disconnect(struct weft_conn *conn)
{
	REQUIRE(!conn->iface->polling);
	maybe_fail(conn->peer);
	free_conn(conn);
}

static void take_call(struct weft_iface *iface)
{
	struct weft_hello hello = some_hello();
	struct weft_conn *conn = new_conn(iface, NULL, true);

	conn->peer = weft_handshake_accept_direct(iface->route, conn, &hello,
						  sizeof(hello));
	if (!conn->peer)
		free_conn(conn);
}

static int mock_send(struct weft_conn *conn, const struct weft_header *header,
		     const void *payload, size_t length)
{
	REQUIRE(conn->connected);
	return WEFT_DONE;
}

static void deliver_open(struct weft_peer *peer)
{
	const struct weft_header header =
		weft_frame(WEFT_FRAME_OPEN, 0, 0, 1 << 20, WEFT_FRAME_MIN);
	const struct weft_wire_resume resume = {0};

	weft_connection_on_open(
		peer, &(struct weft_frame){&header, &resume, sizeof(resume)});
}

static void deliver_parking(struct weft_peer *peer)
{
	const struct weft_header header =
		weft_frame(WEFT_FRAME_PARK, 0, choose(&script, 5), 0, 0);

	weft_park_on_frame(peer, &(struct weft_frame){&header, NULL, 0});
}

static int mock_poll(struct weft_iface *iface)
{
	struct weft_fds fds;
	struct weft_conn *conn;

	REQUIRE(!iface->polling);
	iface->polling = true;
	if (iface->route->ops.dial && one_in(8))
		take_call(iface);
	LIST_FOREACH(conn, &iface->conns, link) {
		maybe_fail(conn->peer);
		if (!conn->connected || !one_in(2))
			continue;
		if (conn->peer->state == WEFT_PEER_CONNECTING)
			deliver_open(conn->peer);
		else if (one_in(2) && conn->peer->conn.receiving)
			deliver_parking(conn->peer);
		else if (weft_peer_take_fds(conn->peer, &fds))
			weft_fds_close(&fds);
		else
			conn->peer->stream.received++;
	}
	iface->polling = false;
	return 0;
}

static int mock_adopt(struct weft_conn *conn, int input, int output, char *why)
{
	REQUIRE(conn->connected && fcntl(input, F_GETFD) >= 0);
	return one_in(8) ? weft_explain(why, -FI_EIO, "no") : 0;
}

struct weft_transport_ops moody_transport(size_t number)
{
	return (struct weft_transport_ops){
		.open = mock_open,
		.close = mock_close,
		.prepare = mock_prepare,
		.connect = mock_connect,
		.disconnect = mock_disconnect,
		.send = mock_send,
		.poll = mock_poll,
		.adopt = number == 1 ? mock_adopt : NULL,
		.dial = number == 2 ? mock_dial : NULL};
}
