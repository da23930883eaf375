/*
 * A station against callers and listeners that say anything, in any order.  Its
 * sockets are socket pairs, whatever address they are meant for, and its clock
 * moves only when the script says so.  The linker's --wrap puts them in place.
 */
#include <fcntl.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/fork.h"
#include "dispatch/handshake.h"
#include "dispatch/network.h"
#include "input.h"

enum {
	FAR_ENDS = 4,
	NAMES = 4,
	STEPS_MAX = 64
};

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

static const struct weft_selection selection = {
	.count = 3,
	.choices = {{.name = "a", .usable = true},
		    {.name = "b", .usable = true},
		    {.name = "direct", .usable = true}},
	.needs_socket = true};

static struct rig {
	struct input input;
	struct weft_station station;
	struct weft_iface ifaces[3];
	struct weft_peer *held[NAMES];
	int far[FAR_ENDS], newest;
	int peers;
	bool secret_told;
	uint64_t now;
} rig;

static bool one_in(unsigned int chances)
{
	return choose(&rig.input, chances) == chances - 1;
}

static int add_far_end(int fd)
{
	rig.newest = (rig.newest + 1) % FAR_ENDS;
	close(rig.far[rig.newest]);
	return rig.far[rig.newest] = fd;
}

uint64_t __wrap_weft_now(void);
int __wrap_weft_connect_unix(const struct weft_name *name, char *why);
int __wrap_weft_connect_tcp(const struct weft_name *name, char *why);

uint64_t __wrap_weft_now(void)
{
	return rig.now;
}

int __wrap_weft_connect_unix(const struct weft_name *name, char *why)
{
	static const int errors[] = {ECONNREFUSED, EAGAIN, EMFILE};
	int ends[2];

	if (one_in(4))
		return weft_explain(why, -errors[choose(&rig.input, 3)], "no");
	REQUIRE(!socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends));
	add_far_end(ends[1]);
	return weft_fd_adopt(ends[0]);
}

int __wrap_weft_connect_tcp(const struct weft_name *name, char *why)
{
	return __wrap_weft_connect_unix(name, why);
}

static struct weft_name name_number(unsigned int number)
{
	struct weft_name name = {.version = WEFT_NAME_VERSION,
				 .port = 1,
				 .ip = IN6ADDR_LOOPBACK_INIT};

	if (number == NAMES - 1)
		return rig.station.name;
	name.chosen = number == 0;
	name.endpoint = number;
	name.job = number == 2;
	return name;
}

static struct weft_hello some_hello(void)
{
	struct weft_hello hello = {.to = rig.station.name};

	hello.from = name_number(choose(&rig.input, NAMES));
	hello.incarnation = rig.station.incarnation + choose(&rig.input, 4) - 1;
	if (one_in(8))
		((uint8_t *)&hello)[choose(&rig.input, sizeof(hello))] ^=
			choose(&rig.input, 256);
	rig.secret_told |= hello.to.secret == rig.station.name.secret;
	return hello;
}

/* The transports. */

static int mock_open(struct weft_route *route, uint64_t endpoint,
		     struct weft_transport_info *info,
		     struct weft_iface **iface, char *why)
{
	*iface = &rig.ifaces[route->index];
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

static void maybe_fail(struct weft_peer *peer)
{
	if (one_in(16))
		weft_peer_route_failed(peer, -FI_EIO, "broken");
}

static int mock_prepare(struct weft_iface *iface, struct weft_peer *peer,
			struct weft_offer *offer, struct weft_conn **conn,
			char *why)
{
	if (one_in(8))
		return weft_explain(why, -FI_ENOMEM, "no");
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

	conn->peer =
		weft_station_accept(iface->route, conn, &hello, sizeof(hello));
	if (!conn->peer)
		free_conn(conn);
}

static int mock_poll(struct weft_iface *iface)
{
	struct weft_parcel parcel;
	struct weft_conn *conn;

	REQUIRE(!iface->polling);
	iface->polling = true;
	if (iface->route->ops.dial && one_in(8))
		take_call(iface);
	LIST_FOREACH(conn, &iface->conns, link) {
		maybe_fail(conn->peer);
		if (!conn->connected || !one_in(2))
			continue;
		if (conn->peer->state == WEFT_PEER_MEETING)
			weft_peer_proved(conn->peer);
		else if (weft_peer_take_parcel(conn->peer, &parcel))
			weft_parcel_close(&parcel);
	}
	iface->polling = false;
	return 0;
}

/* The layer above. */

static struct weft_peer *create(struct weft_station *station)
{
	/* A caller without the secret leaves no trace. */
	REQUIRE(rig.secret_told);
	if (one_in(32))
		return NULL;
	rig.peers++;
	return calloc(1, sizeof(struct weft_peer));
}

static void destroy(struct weft_peer *peer)
{
	REQUIRE(!peer->route && !peer->link && !peer->attempt);
	rig.peers--;
	free(peer);
}

static void opened(struct weft_route *route)
{
	REQUIRE(route->iface);
}

static void connected(struct weft_peer *peer)
{
	REQUIRE(peer->conn->connected);
	maybe_fail(peer);
}

static void dying(struct weft_peer *peer)
{
	REQUIRE(peer->error < 0 && *weft_peer_why(peer));
}

static void detached(struct weft_peer *peer)
{
	REQUIRE(!peer->conn);
}

/* The script's steps. */

static void call_in(void)
{
	struct sockaddr_storage address;
	socklen_t length = sizeof(address);
	int fd = add_far_end(socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0));

	REQUIRE(!getsockname(rig.station.unix_fd, (void *)&address, &length));
	REQUIRE(!connect(fd, (void *)&address, length));
}

static void call_out(void)
{
	unsigned int number = choose(&rig.input, NAMES);
	struct weft_name name = name_number(number);
	struct weft_peer *peer = rig.held[number];

	rig.secret_told = true;
	if (peer) {
		rig.held[number] = NULL;
		weft_peer_drop(peer);
		return;
	}
	peer = weft_peer_find(&rig.station, &name);
	peer = rig.held[number] =
		peer ? peer : weft_peer_new(&rig.station, &name);
	if (!peer)
		return;
	weft_peer_hold(peer);
	weft_peer_revive(peer);
	if (peer->state == WEFT_PEER_IDLE)
		weft_peer_dial(peer);
}

static int some_far_end(void)
{
	return rig.far[(rig.newest + choose(&rig.input, FAR_ENDS)) % FAR_ENDS];
}

static void say_note(void)
{
	const int fds[] = {STDERR_FILENO, STDERR_FILENO};
	struct weft_link link = {.fd = some_far_end()};
	enum weft_note_type type = choose(&rig.input, 16);
	static char body[WEFT_NOTE_MAX + 1];
	size_t length = 0;

	link.round = (uint8_t)choose(&rig.input, 4);
	if (one_in(8)) {
		length = (WEFT_NOTE_MAX >> choose(&rig.input, 16));
		length += one_in(2);
		take(&rig.input, body, weft_min(length, 40));
	} else if (type == WEFT_NOTE_HELLO) {
		struct weft_hello hello = some_hello();

		memcpy(body, &hello, length = sizeof(hello));
	} else if (type == WEFT_NOTE_WELCOME) {
		uint64_t incarnation = some_hello().incarnation;

		memcpy(body, &incarnation, length = sizeof(incarnation));
	} else if (type == WEFT_NOTE_OFFER || type == WEFT_NOTE_ANSWER) {
		memcpy(body, selection.choices[choose(&rig.input, 3)].name,
		       length = WEFT_TRANSPORT_NAME);
	}
	weft_link_send(&link, type, body, length, fds, choose(&rig.input, 3));
}

static void say_bytes(void)
{
	int fd = some_far_end();
	size_t length = choose(&rig.input, 32);
	uint8_t bytes[32];

	take(&rig.input, bytes, length);
	send(fd, bytes, length, MSG_NOSIGNAL);
}

static void hang_up(void)
{
	shutdown(some_far_end(), SHUT_RDWR);
}

static void pass_time(void)
{
	rig.now += WEFT_MS << choose(&rig.input, 17);
}

static void poll_routes(void)
{
	weft_routes_poll(&rig.station);
}

static void control(void)
{
	weft_station_control(&rig.station);
}

/* Whoever waits on a peer must have something that will end the wait. */
static void check_peers(void)
{
	struct weft_peer *peer;

	LIST_FOREACH(peer, &rig.station.peers, all) {
		bool timed = peer->due != WEFT_NEVER;

		REQUIRE(!timed || rig.station.due <= peer->due);
		if (peer->state == WEFT_PEER_MEETING)
			REQUIRE(timed || peer->link || peer->route);
		else if (peer->state == WEFT_PEER_READY)
			REQUIRE(peer->route && !timed);
		else if (peer->state == WEFT_PEER_DYING)
			REQUIRE(timed);
		else
			REQUIRE(peer->references && !peer->route &&
				!peer->link);
	}
}

static void start(void)
{
	static const struct weft_station_hooks hooks = {.create = create,
							.destroy = destroy,
							.opened = opened,
							.connected = connected,
							.dying = dying,
							.detached = detached};
	static const struct weft_settings settings = {.timeout = WEFT_SECOND};
	static struct weft_client client = {.kicked = true};
	struct weft_station *station = &rig.station;
	char why[WEFT_REASON_SIZE];

	*station = (struct weft_station){.hooks = &hooks,
					 .settings = &settings,
					 .selection = &selection,
					 .client = &client};
	REQUIRE(!weft_station_init(station, why));
	for (size_t i = 0; i < selection.count; i++) {
		station->routes[i].loaded = true;
		station->routes[i].info.max_frame = WEFT_FRAME_MIN;
		station->routes[i].ops = (struct weft_transport_ops){
			.open = mock_open,
			.close = mock_close,
			.prepare = mock_prepare,
			.connect = mock_connect,
			.disconnect = mock_disconnect,
			.poll = mock_poll,
			.dial = i == 2 ? mock_dial : NULL};
	}
	REQUIRE(!weft_station_listen(station, NULL, why));
	REQUIRE(!weft_station_open_routes(station, true, why));
	station->name.job = 1;
	memset(rig.far, -1, sizeof(rig.far));
}

static int open_descriptors(void)
{
	int count = 0;

	for (int fd = 0; fd < 24; fd++)
		count += fcntl(fd, F_GETFD) >= 0;
	return count;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static void (*const steps[])(void) = {control,	call_in,   call_out,
					      say_note, say_note,  say_bytes,
					      hang_up,	pass_time, poll_routes};
	int descriptors = open_descriptors();

	rig = (struct rig){.input = {data, size}, .now = WEFT_SECOND};
	start();
	for (int i = 0; i < STEPS_MAX && rig.input.size; i++) {
		steps[choose(&rig.input, weft_count(steps))]();
		if (!one_in(4))
			control();
		check_peers();
	}
	weft_station_destroy(&rig.station);
	for (int i = 0; i < FAR_ENDS; i++)
		add_far_end(-1);
	REQUIRE(!rig.peers && open_descriptors() == descriptors);
	return 0;
}
