/*
 * A station against callers and listeners that say anything, in any order.  Its
 * sockets are socket pairs, whatever address they are meant for, and its clock
 * moves only when the script says so.  The linker's --wrap puts them in place.
 */
#include <fcntl.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/fork.h"
#include "dispatch/handshake.h"
#include "dispatch/network.h"
#include "moody.h"

enum {
	FAR_ENDS = 4,
	NAMES = 4,
	STEPS_MAX = 64
};

static const struct weft_selection selection = {
	.count = 3,
	.choices = {{.name = "a", .usable = true},
		    {.name = "b", .usable = true},
		    {.name = "direct", .usable = true}},
	.needs_socket = true};

static struct rig {
	struct weft_station station;
	struct weft_peer *held[NAMES];
	int far[FAR_ENDS], newest;
	int peers;
	bool secret_told;
	uint64_t now;
} rig;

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
		return weft_explain(why, -errors[choose(&script, 3)], "no");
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

struct weft_hello some_hello(void)
{
	struct weft_hello hello = {.to = rig.station.name};

	hello.from = name_number(choose(&script, NAMES));
	hello.incarnation = rig.station.incarnation + choose(&script, 4) - 1;
	hello.serial = choose(&script, 3);
	if (one_in(8))
		((uint8_t *)&hello)[choose(&script, sizeof(hello))] ^=
			choose(&script, 256);
	rig.secret_told |= hello.to.secret == rig.station.name.secret;
	return hello;
}

/* The layer above. */

static struct weft_peer *create(struct weft_station *station,
				const struct weft_name *name)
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
	REQUIRE(peer->conn);
	maybe_fail(peer);
}

static void dying(struct weft_peer *peer)
{
	REQUIRE(peer->error < 0 && *weft_peer_why(peer));
}

static uint64_t received(struct weft_peer *peer)
{
	return choose(&script, 2);
}

static void ending(struct weft_peer *peer)
{
	REQUIRE(peer->state == WEFT_PEER_FAILED);
	peer->call_back = one_in(4);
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
	unsigned int number = choose(&script, NAMES);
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
	weft_peer_reach(peer);
}

static int some_far_end(void)
{
	unsigned int step = one_in(2) ? choose(&script, FAR_ENDS) : 0;

	return rig.far[(rig.newest + step) % FAR_ENDS];
}

static void say_note(void)
{
	const int fds[] = {STDERR_FILENO, STDERR_FILENO};
	struct weft_link link = {.fd = some_far_end()};
	enum weft_note_type type = choose(&script, WEFT_NOTE_NAME + 2);
	static char body[WEFT_NOTE_MAX + 1];
	size_t length = 0;

	link.round = (uint8_t)choose(&script, 4);
	if (one_in(8)) {
		length = (WEFT_NOTE_MAX >> choose(&script, 16));
		length += one_in(2);
		take(&script, body, weft_min(length, 40));
	} else if (type == WEFT_NOTE_HELLO) {
		struct weft_hello hello = some_hello();

		memcpy(body, &hello, length = sizeof(hello));
	} else if (type == WEFT_NOTE_WELCOME) {
		struct weft_welcome welcome = {some_hello().incarnation,
					       choose(&script, 3)};

		memcpy(body, &welcome, length = sizeof(welcome));
	} else if (type == WEFT_NOTE_FAREWELL) {
		struct weft_farewell farewell = {.leaving = choose(&script, 5)};

		memcpy(body, &farewell, length = sizeof(farewell));
	} else if (type == WEFT_NOTE_OFFER || type == WEFT_NOTE_ANSWER) {
		memcpy(body, selection.choices[choose(&script, 3)].name,
		       length = WEFT_TRANSPORT_NAME);
	}
	weft_link_send(&link, type, body, length, fds, choose(&script, 3));
}

/* What a true peer would say next, which takes the script deep quickly. */
static void say_the_right_thing(void)
{
	struct weft_link link = {.fd = some_far_end()};
	struct weft_hello hello = some_hello();
	char why[WEFT_REASON_SIZE];

	if (weft_link_read(&link, why)) {
		weft_link_send(&link, WEFT_NOTE_HELLO, &hello, sizeof(hello),
			       NULL, 0);
	} else if (link.note.type == WEFT_NOTE_HELLO) {
		weft_link_send(&link, WEFT_NOTE_WELCOME,
			       &(struct weft_welcome){
				       .incarnation = hello.incarnation},
			       sizeof(struct weft_welcome), NULL, 0);
	} else if (link.note.type == WEFT_NOTE_OFFER) {
		link.round = link.note.round;
		weft_link_send(&link,
			       one_in(4) ? WEFT_NOTE_DECLINE : WEFT_NOTE_ANSWER,
			       link.body, link.note.length, NULL, 0);
	} else if (link.note.type == WEFT_NOTE_PING) {
		weft_link_send_text(&link, WEFT_NOTE_PONG, "");
	} else {
		weft_link_send(&link, WEFT_NOTE_OFFER,
			       selection.choices[choose(&script, 3)].name,
			       WEFT_TRANSPORT_NAME, NULL, 0);
	}
	free(link.body);
}

static void say_bytes(void)
{
	int fd = some_far_end();
	size_t length = choose(&script, 32);
	uint8_t bytes[32];

	take(&script, bytes, length);
	send(fd, bytes, length, MSG_NOSIGNAL);
}

static void hang_up(void)
{
	shutdown(some_far_end(), SHUT_RDWR);
}

static void pass_time(void)
{
	rig.now += WEFT_MS << choose(&script, 17);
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
							.received = received,
							.ending = ending,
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
		station->routes[i].ops = moody_transport(i == 2);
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
	static void (*const steps[])(void) = {say_the_right_thing,
					      say_the_right_thing,
					      say_the_right_thing,
					      call_in,
					      call_out,
					      say_note,
					      say_bytes,
					      hang_up,
					      pass_time,
					      poll_routes};
	int descriptors = open_descriptors();

	script = (struct input){data, size};
	rig = (struct rig){.now = WEFT_SECOND};
	start();
	for (int i = 0; i < STEPS_MAX && script.size; i++) {
		steps[choose(&script, weft_count(steps))]();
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
