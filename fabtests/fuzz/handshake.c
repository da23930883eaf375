/*
 * An endpoint against callers and listeners that say anything, in any order.
 * Its sockets are socket pairs, whatever address they are meant for, and its
 * clock moves only when the script says so.  The linker's --wrap puts them in
 * place.
 */
#include <fcntl.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/fork.h"
#include "cm/network.h"
#include "ep/addr.h"
#include "ep/connection.h"
#include "ep/control.h"
#include "ep/handshake.h"
#include "ep/linger.h"
#include "moody.h"

enum {
	FAR_ENDS = 4,
	NAMES = 5,
	STEPS_MAX = 64
};

static const struct weft_selection selection = {
	.count = 3,
	.choices = {{.name = "a", .usable = true},
		    {.name = "adopting", .usable = true},
		    {.name = "direct", .usable = true}},
	.needs_socket = true};

static struct rig {
	struct weft_domain domain;
	struct weft_ep ep;
	struct weft_av_table av_table;
	fi_addr_t addresses[NAMES]; /* each plus one, or 0 */
	int far[FAR_ENDS], newest;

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
int __wrap_weft_connect_unix(const struct weft_name *name);
int __wrap_weft_connect_tcp(const struct in6_addr *ip, uint16_t port);

uint64_t __wrap_weft_now(void)
{
	return rig.now;
}

int __wrap_weft_connect_unix(const struct weft_name *name)
{
	static const int errors[] = {ECONNREFUSED, EAGAIN, EMFILE};
	int ends[2];

	if (one_in(4))
		return -errors[choose(&script, 3)];
	REQUIRE(!socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends));
	add_far_end(ends[1]);
	return weft_fd_adopt(ends[0]);
}

int __wrap_weft_connect_tcp(const struct in6_addr *ip, uint16_t port)
{
	return __wrap_weft_connect_unix(NULL);
}

/* The last is the endpoint's own. */
static void credential_number(unsigned int number, uint64_t *credential)
{
	for (int i = 0; i < 2; i++)
		credential[i] = number == NAMES - 1
					? rig.ep.listener.credential[i]
					: number;
}

static struct weft_name name_number(unsigned int number)
{
	struct weft_name name = {.version = WEFT_NAME_VERSION, .port = 1};
	struct weft_ips ips = {.count = 2};
	uint64_t credential[2];

	if (number == NAMES - 1)
		return rig.ep.listener.name;
	for (size_t i = 0; i < ips.count; i++) {
		ips.ip[i] = weft_ip_wildcard(AF_INET);
		ips.ip[i].s6_addr32[3] = htonl(0xc0000201 + i);
	}
	if (number < ips.count)
		return weft_name_at(&ips.ip[number], 1);
	credential_number(number, credential);
	name.endpoint = weft_incarnation_of(credential);
	weft_name_set_job(&name, number == 2, 0);
	weft_name_set_ips(&name, &ips);
	return name;
}

struct weft_hello some_hello(void)
{
	struct weft_hello hello = {.to = rig.ep.listener.name};
	unsigned int number = choose(&script, NAMES);

	hello.from = name_number(number);
	credential_number(one_in(4) ? choose(&script, NAMES) : number,
			  hello.credential);
	hello.incarnation = weft_incarnation_of(hello.credential);
	hello.serial = choose(&script, 3);
	if (one_in(8))
		((uint8_t *)&hello)[choose(&script, sizeof(hello))] ^=
			choose(&script, 256);
	rig.secret_told |= hello.to.secret == rig.ep.listener.name.secret;
	return hello;
}

/* Checks, and faults, on the way from the handshake to the rest of ep/. */

__typeof__(weft_peer_new) __real_weft_peer_new, __wrap_weft_peer_new;
__typeof__(weft_connection_send_open) __real_weft_connection_send_open,
	__wrap_weft_connection_send_open;
__typeof__(weft_service_add) __wrap_weft_service_add;
__typeof__(weft_service_remove) __wrap_weft_service_remove;
__typeof__(weft_linger) __wrap_weft_linger;

struct weft_peer *__wrap_weft_peer_new(struct weft_ep *ep,
				       const struct weft_name *name)
{
	/* A caller without the secret leaves no trace. */
	REQUIRE(rig.secret_told);
	return one_in(32) ? NULL : __real_weft_peer_new(ep, name);
}

void __wrap_weft_connection_send_open(struct weft_peer *peer)
{
	REQUIRE(peer->conn.handle);
	__real_weft_connection_send_open(peer);
	maybe_fail(peer);
}

int __wrap_weft_service_add(struct weft_service *service,
			    struct weft_client *client, int control_fd,
			    char *why)
{
	client->kicked = true;
	return 0;
}

void __wrap_weft_service_remove(struct weft_client *client)
{
}

/* With the clock stopped, it would wait for ever. */
void __wrap_weft_linger(struct weft_ep *ep, bool closing,
			struct weft_ring *ring)
{
}

static void peer_lost(struct weft_peer *peer, int status)
{
	REQUIRE(peer->state == WEFT_PEER_FAILED && !peer->conn.handle);
	peer->reconnect = peer->ep->enabled && one_in(4);
}

static void check_closed(struct weft_ep *ep)
{
	struct weft_peer *peer;

	LIST_FOREACH(peer, &ep->peers, link)
		REQUIRE(!peer->conn.route && !peer->sock && !peer->attempt);
}

/* The script's steps. */

static void call_in(void)
{
	struct sockaddr_storage address;
	socklen_t length = sizeof(address);
	int fd = add_far_end(socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0));

	REQUIRE(!getsockname(rig.ep.listener.unix_fd, (void *)&address,
			     &length));
	REQUIRE(!connect(fd, (void *)&address, length));
}

static void call_out(void)
{
	unsigned int number = choose(&script, NAMES);
	struct weft_name name = name_number(number);
	fi_addr_t address = rig.addresses[number] - 1;
	struct weft_peer *peer;

	rig.secret_told = true;
	if (rig.addresses[number]) {
		rig.addresses[number] = 0;
		weft_ep_remove_addr(&rig.ep, address, &name);
		REQUIRE(!weft_av_table_remove(&rig.av_table, address));
		return;
	}
	REQUIRE(!weft_av_table_insert(&rig.av_table, &name, &address));
	rig.addresses[number] = address + 1;
	if (!weft_ep_get_peer(&rig.ep, address, &peer) && !one_in(4))
		weft_handshake_start(peer);
}

static int some_far_end(void)
{
	unsigned int step = one_in(2) ? choose(&script, FAR_ENDS) : 0;

	return rig.far[(rig.newest + step) % FAR_ENDS];
}

static void say_msg(void)
{
	const int fds[] = {STDERR_FILENO, STDERR_FILENO};
	struct weft_cm_sock sock = {.fd = some_far_end()};
	enum weft_cm_msg_type type = choose(&script, WEFT_CM_FAREWELL + 2);
	static char body[WEFT_CM_MSG_MAX + 1];
	size_t length = 0;

	sock.round = (uint8_t)choose(&script, 4);
	if (one_in(8)) {
		length = (WEFT_CM_MSG_MAX >> choose(&script, 16));
		length += one_in(2);
		take(&script, body, weft_min(length, 40));
	} else if (type == WEFT_CM_HELLO) {
		struct weft_hello hello = some_hello();

		memcpy(body, &hello, length = sizeof(hello));
	} else if (type == WEFT_CM_WELCOME || type == WEFT_CM_BUSY) {
		struct weft_welcome welcome = {some_hello().incarnation,
					       choose(&script, 3)};

		memcpy(body, &welcome, length = sizeof(welcome));
	} else if (type == WEFT_CM_FAREWELL) {
		struct weft_farewell farewell = {.hello = some_hello()};

		farewell.bye.reason = choose(&script, 6);
		memcpy(body, &farewell, length = sizeof(farewell));
	} else if (type == WEFT_CM_BYE) {
		struct weft_bye bye = {.reason = choose(&script, 6)};

		memcpy(body, &bye, length = sizeof(bye));
	} else if (type == WEFT_CM_OFFER || type == WEFT_CM_ANSWER) {
		memcpy(body, selection.choices[choose(&script, 3)].name,
		       length = WEFT_TRANSPORT_NAME);
	}
	weft_cm_sock_send(&sock, type, body, length, fds, choose(&script, 3));
}

/* What a true peer would say next, which takes the script deep quickly. */
static void say_the_right_thing(void)
{
	struct weft_cm_sock sock = {.fd = some_far_end()};
	struct weft_hello hello = some_hello();
	char why[WEFT_REASON_SIZE];

	if (weft_cm_sock_read(&sock, why)) {
		weft_cm_sock_send(&sock, WEFT_CM_HELLO, &hello, sizeof(hello),
				  NULL, 0);
	} else if (sock.msg.type == WEFT_CM_HELLO) {
		weft_cm_sock_send(&sock, WEFT_CM_WELCOME,
				  &(struct weft_welcome){
					  .incarnation = hello.incarnation},
				  sizeof(struct weft_welcome), NULL, 0);
	} else if (sock.msg.type == WEFT_CM_OFFER) {
		sock.round = sock.msg.round;
		weft_cm_sock_send(&sock,
				  one_in(4) ? WEFT_CM_DECLINE : WEFT_CM_ANSWER,
				  sock.body, sock.msg.length, NULL, 0);
	} else if (sock.msg.type == WEFT_CM_PING) {
		weft_cm_sock_send_text(&sock, WEFT_CM_PONG, "");
	} else {
		weft_cm_sock_send(&sock, WEFT_CM_OFFER,
				  selection.choices[choose(&script, 3)].name,
				  WEFT_TRANSPORT_NAME, NULL, 0);
	}
	free(sock.body);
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
	weft_routes_poll(&rig.ep.routes);
}

static void control(void)
{
	weft_control_run(&rig.ep);
}

/* Whoever waits on a peer must have something that will end the wait. */
static void check_peers(void)
{
	struct weft_peer *peer;

	LIST_FOREACH(peer, &rig.ep.peers, link) {
		bool timed = peer->timer_due != WEFT_NEVER;
		bool waits = peer->cached.queue == &rig.ep.cache.waiting;

		REQUIRE(peer->state < WEFT_PEER_DRAINING ||
			(peer->error < 0 && *weft_peer_why(peer)));
		REQUIRE(!timed || rig.ep.control_due <= peer->timer_due);
		if (peer->state == WEFT_PEER_CONNECTING)
			REQUIRE(timed || peer->sock || peer->conn.route ||
				weft_handshake_has_called(peer) ||
				(waits &&
				 rig.ep.control_due <= rig.ep.cache.due));
		else if (peer->state == WEFT_PEER_CONNECTED)
			REQUIRE(peer->conn.route && !waits);
		else if (peer->state == WEFT_PEER_DRAINING)
			REQUIRE(timed);
		else
			REQUIRE(peer->references && !peer->conn.route &&
				!peer->sock);
	}
}

static void start(void)
{
	static const struct weft_protocol protocol = {.peer_lost = peer_lost,
						      .close = check_closed};
	static const struct weft_protocol *const protocols[] = {&protocol,
								NULL};
	struct weft_ep *ep = &rig.ep;
	char why[WEFT_REASON_SIZE];

	rig.domain.settings.timeout = WEFT_SECOND;
	rig.domain.selection = selection;
	ep->domain = &rig.domain;
	ep->protocols = protocols;
	weft_av_table_init(&rig.av_table);
	ep->av_table = &rig.av_table;
	REQUIRE(!weft_ep_init(ep, NULL, why));
	for (size_t i = 0; i < selection.count; i++) {
		ep->routes.all[i].loaded = true;
		ep->routes.all[i].info.max_frame = WEFT_FRAME_MIN;
		ep->routes.all[i].ops = moody_transport(i);
	}
	REQUIRE(!weft_ep_listen(ep) && !weft_ep_enable(ep, why));
	REQUIRE(ep->routes.open_count == selection.count && ep->iface);
	weft_name_set_job(&ep->listener.name, 1, 0);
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
					      say_msg,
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
	weft_ep_close(&rig.ep);
	weft_av_table_destroy(&rig.av_table);
	for (int i = 0; i < FAR_ENDS; i++)
		add_far_end(-1);
	REQUIRE(LIST_EMPTY(&rig.ep.peers) && open_descriptors() == descriptors);
	return 0;
}
