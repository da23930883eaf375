#include "stand.h"

#include <dlfcn.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <time.h>
#include <unistd.h>

enum {
	MOST_ROUTES = 16,
	MOST_PEERS = 512,
	MOST_SETTINGS = 8,
	TIME_LIMIT = 60
};

const struct weft_transport_ops *verbs;

static struct {
	struct weft_route routes[MOST_ROUTES];
	struct weft_peer peers[MOST_PEERS];
	struct {
		const char *name;
		uint64_t value;
	} settings[MOST_SETTINGS];
	int route_count, peer_count, setting_count;
	double deadline;
} stand;

/* A frame's payload is the part of this that its number picks. */
static uint8_t pattern[2 * WEFT_FRAME_MIN];

static const uint8_t *payload_of(uint64_t number)
{
	return pattern + number % 251;
}

static void deliver(struct weft_peer *peer, const struct weft_header *header,
		    const void *payload, size_t length)
{
	assert_non_null(peer->conn);
	assert_int_equal(header->word[0], peer->received);
	assert_int_equal(header->word[2], length);
	assert_true(!memcmp(payload, payload_of(peer->received), length));
	peer->received++;
}

static void complete(struct weft_op *op, int status)
{
	assert_int_equal(status, 0);
	op->completions++;
}

static void note_failure(struct weft_peer *peer, int status, const char *why)
{
	assert_true(status < 0 && why[0]);
	peer->failure = status;
}

static int watch(struct weft_route *route, int fd)
{
	struct epoll_event event = {.events = EPOLLIN};

	return epoll_ctl(route->epoll, EPOLL_CTL_ADD, fd, &event);
}

static void unwatch(struct weft_route *route, int fd)
{
	assert_int_equal(epoll_ctl(route->epoll, EPOLL_CTL_DEL, fd, NULL), 0);
}

static void need_poll(struct weft_route *route)
{
}

static void log_nothing(enum weft_log_level level, const char *format, ...)
{
}

static int setting_text(const char *name, char *value, size_t size, char *why)
{
	return 0;
}

static int setting_number(const char *name, uint64_t min, uint64_t max,
			  uint64_t *value, char *why)
{
	for (int i = 0; i < stand.setting_count; i++)
		if (!strcmp(stand.settings[i].name, name))
			*value = stand.settings[i].value;
	return 0;
}

static const struct weft_host host = {
	.size = sizeof(host),
	.deliver = deliver,
	.complete = complete,
	.fail = note_failure,
	.watch = watch,
	.unwatch = unwatch,
	.need_poll = need_poll,
	.log = log_nothing,
	.setting_text = setting_text,
	.setting_number = setting_number,
};

void stand_load(const char *path)
{
	void *library = dlopen(path, RTLD_NOW);

	if (!library)
		fail_msg("%s", dlerror());
	verbs = dlsym(library, "weft_transport");
	for (size_t i = 0; i < sizeof(pattern); i++)
		pattern[i] = i * 7 + i / 256;
}

double stand_seconds(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

void stand_set(const char *name, uint64_t value)
{
	stand.settings[stand.setting_count].name = name;
	stand.settings[stand.setting_count++].value = value;
}

struct weft_route *stand_open(void)
{
	struct weft_route *route = &stand.routes[stand.route_count];
	char why[WEFT_REASON_SIZE];

	route->epoll = epoll_create1(0);
	if (verbs->query(&host, &route->info, why) ||
	    verbs->open(route, 1, &route->info, &route->iface, why))
		fail_msg("%s", why);
	stand.route_count++;
	stand.deadline = stand_seconds() + TIME_LIMIT;
	return route;
}

struct weft_peer *stand_prepare(struct weft_route *route,
				struct weft_offer *offer)
{
	struct weft_peer *peer = &stand.peers[stand.peer_count++];
	char why[WEFT_REASON_SIZE];

	peer->route = route;
	if (verbs->prepare(route->iface, peer, offer, &peer->conn, why))
		fail_msg("%s", why);
	return peer;
}

void stand_connect(struct weft_route *a, struct weft_route *b,
		   struct weft_peer **at_a, struct weft_peer **at_b)
{
	static struct weft_offer offers[2];
	char why[WEFT_REASON_SIZE];

	*at_a = stand_prepare(a, &offers[0]);
	*at_b = stand_prepare(b, &offers[1]);
	if (verbs->connect((*at_a)->conn, &offers[1], why) ||
	    verbs->connect((*at_b)->conn, &offers[0], why))
		fail_msg("%s", why);
}

void stand_disconnect(struct weft_peer *peer)
{
	if (peer->conn)
		verbs->disconnect(peer->conn);
	peer->conn = NULL;
}

int stand_clear(void **state)
{
	for (int i = 0; i < stand.peer_count; i++)
		stand_disconnect(&stand.peers[i]);
	for (int i = 0; i < stand.route_count; i++) {
		verbs->close(stand.routes[i].iface);
		close(stand.routes[i].epoll);
	}
	memset(&stand, 0, sizeof(stand));
	return 0;
}

bool stand_send(struct weft_peer *peer, size_t length)
{
	const struct weft_header header = {{peer->sent, 0, length}};
	const uint8_t *payload = payload_of(peer->sent);

	/* Both ways of sending, in turn. */
	if (peer->sent % 3 == 2) {
		size_t room = length;
		void *place = verbs->reserve(peer->conn, length, &room);

		if (!place)
			return false;
		memcpy(place, payload, length);
		verbs->commit(peer->conn, &header, length);
	} else if (verbs->send(peer->conn, &header, payload, length) !=
		   WEFT_DONE) {
		return false;
	}
	peer->sent++;
	return true;
}

void stand_step(void)
{
	int work = 0;

	for (int i = 0; i < stand.route_count; i++)
		if (!stand.routes[i].stopped)
			work += verbs->poll(stand.routes[i].iface);
	if (work)
		return;
	if (stand_seconds() > stand.deadline)
		fail_msg("still waiting after %d s", TIME_LIMIT);
	sched_yield();
}
