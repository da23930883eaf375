#include "core.h"

#include <dlfcn.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <unistd.h>

enum {
	SETTINGS_MAX = 8,
	SHIFTS = 251
};

const struct weft_transport_ops *mock_transport;
bool mock_polls_only;
void (*mock_check_completion)(const struct weft_op *op, int status);

static _Thread_local bool polling;
static struct setting {
	const char *name, *text;
	uint64_t number;
} settings[SETTINGS_MAX];
static size_t setting_count;

/* Payloads are windows on this, so that checking them is cheap. */
static unsigned char noise[WEFT_EAGER_MAX + SHIFTS];

__attribute__((constructor)) static void make_noise(void)
{
	unsigned int seed = 1;

	for (size_t i = 0; i < sizeof(noise); i++)
		noise[i] = (unsigned char)rand_r(&seed);
}

static const unsigned char *payload_of(uint64_t number)
{
	return noise + number % SHIFTS;
}

/* Some words are large and some zero, since a transport may shorten those. */
struct weft_header mock_header(uint64_t number, size_t length)
{
	return (struct weft_header){
		{number % 5 ? number : ~number, ~length, number % 11 / 8}};
}

void mock_fill(void *payload, size_t length, uint64_t number)
{
	memcpy(payload, payload_of(number), length);
}

static void deliver(struct weft_peer *peer, const struct weft_header *header,
		    const void *payload, size_t length)
{
	static unsigned char sink[WEFT_EAGER_MAX];
	uint64_t number = peer->received++;
	const struct weft_header expected = mock_header(number, length);

	assert_true(polling || !mock_polls_only);
	assert_non_null(peer->conn);
	assert_true(length <= peer->route->info.max_frame);
	if (peer->unchecked) {
		memcpy(sink, payload, length);
		return;
	}
	assert_memory_equal(header, &expected, sizeof(expected));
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

static void complete(struct weft_op *op, int status)
{
	assert_true(polling || !mock_polls_only);
	if (mock_check_completion)
		mock_check_completion(op, status);
	op->completions++;
	op->status = status;
}

static void written(struct weft_peer *peer, uint64_t data, size_t length)
{
	assert_true(polling || !mock_polls_only);
	peer->written.count++;
	peer->written.data = data;
	peer->written.length = length;
	peer->written.after_frames = peer->received;
}

static void record_failure(struct weft_peer *peer, int status, const char *why)
{
	assert_true(status < 0 && why[0]);
	peer->failure = status;
	snprintf(peer->why, sizeof(peer->why), "%s", why);
}

static int watch(struct weft_route *route, int fd)
{
	struct epoll_event event = {.events = EPOLLIN};

	return epoll_ctl(route->epoll, EPOLL_CTL_ADD, fd, &event) ? -errno : 0;
}

static void unwatch(struct weft_route *route, int fd)
{
	assert_int_equal(epoll_ctl(route->epoll, EPOLL_CTL_DEL, fd, NULL), 0);
}

static void need_poll(struct weft_route *route)
{
	if (route)
		route->needs_poll = true;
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

static int no_interface(struct weft_peer *peer, char *name)
{
	return -FI_ENODEV;
}

__attribute__((format(printf, 2, 3))) static void
log_warning(enum weft_log_level level, const char *format, ...)
{
	va_list arguments;

	if (level != WEFT_LOG_WARN)
		return;
	va_start(arguments, format);
	vfprintf(stderr, format, arguments);
	va_end(arguments);
	fputc('\n', stderr);
}

static void add_setting(struct setting setting)
{
	assert_true(setting_count < SETTINGS_MAX);
	settings[setting_count++] = setting;
}

void mock_set(const char *name, uint64_t value)
{
	add_setting((struct setting){.name = name, .number = value});
}

void mock_set_text(const char *name, const char *value)
{
	add_setting((struct setting){.name = name, .text = value});
}

void mock_unset_all(void)
{
	setting_count = 0;
}

/* The latest of that name, or NULL. */
static const struct setting *find_setting(const char *name)
{
	for (size_t i = setting_count; i--;)
		if (!strcmp(settings[i].name, name))
			return &settings[i];
	return NULL;
}

static int setting_text(const char *name, char *value, size_t size, char *why)
{
	if (find_setting(name))
		snprintf(value, size, "%s", find_setting(name)->text);
	return 0;
}

static int setting_number(const char *name, uint64_t min, uint64_t max,
			  uint64_t *value, char *why)
{
	if (find_setting(name))
		*value = find_setting(name)->number;
	return 0;
}

static int setting_switch(const char *name, int *value, char *why)
{
	if (find_setting(name))
		*value = find_setting(name)->number != 0;
	return 0;
}

const struct weft_host mock_host = {
	.size = sizeof(mock_host),
	.deliver = deliver,
	.complete = complete,
	.fail = record_failure,
	.watch = watch,
	.unwatch = unwatch,
	.need_poll = need_poll,
	.doorbell = doorbell,
	.log = log_warning,
	.setting_text = setting_text,
	.setting_number = setting_number,
	.setting_switch = setting_switch,
	.deliver_cells = deliver_cells,
	.has_hung_up = has_hung_up,
	.interface = no_interface,
	.written = written,
};

void mock_load(const char *path)
{
	void *library = dlopen(path, RTLD_NOW | RTLD_NODELETE);

	if (!library)
		fail_msg("%s", dlerror());
	mock_transport = dlsym(library, "weft_transport");
}

static void open_iface(struct weft_route *route, uint64_t endpoint)
{
	char why[WEFT_REASON_SIZE];

	route->epoll = epoll_create1(0);
	route->info.host = &mock_host;
	if (mock_transport->open(route, endpoint, &route->info, &route->iface,
				 why))
		fail_msg("%s", why);
}

void mock_route_open(struct weft_route *route, uint64_t endpoint)
{
	char why[WEFT_REASON_SIZE];
	struct weft_pd *pd = NULL;

	*route = (struct weft_route){0};
	setting_text("rdma_ports", route->info.rdma_ports, WEFT_PORTS_SIZE,
		     why);
	if (mock_transport->query(&mock_host, &route->info, why) ||
	    (mock_transport->open_pd &&
	     mock_transport->open_pd(&route->info, &pd, why)))
		fail_msg("%s", why);
	route->info.pd = route->own_pd = pd;
	open_iface(route, endpoint);
}

void mock_route_open_beside(struct weft_route *route,
			    const struct weft_route *first, uint64_t endpoint)
{
	*route = (struct weft_route){.info = first->info};
	open_iface(route, endpoint);
}

void mock_route_close(struct weft_route *route)
{
	mock_transport->close(route->iface);
	if (route->own_pd)
		mock_transport->close_pd(route->own_pd);
	close(route->epoll);
}

void mock_prepare_conn(struct weft_peer *peer, struct weft_offer *offer)
{
	peer->failure = 0;
	if (mock_transport->prepare(peer->iface, peer, offer, &peer->conn,
				    peer->why))
		fail_msg("%s", peer->why);
}

void mock_disconnect(struct weft_peer *peer)
{
	if (peer->conn)
		mock_transport->disconnect(peer->conn);
	peer->conn = NULL;
}

int mock_poll(struct weft_iface *iface)
{
	int count;

	polling = true;
	count = mock_transport->poll(iface);
	polling = false;
	return count;
}

/* The payload is spoilt afterwards, since the transport must be done with it.
 */
int mock_send(struct weft_peer *peer, size_t length)
{
	static _Thread_local unsigned char payload[WEFT_EAGER_MAX];
	const struct weft_header header = mock_header(peer->sent, length);
	int ret;

	mock_fill(payload, length, peer->sent);
	ret = mock_transport->send(peer->conn, &header, length ? payload : NULL,
				   length);
	memset(payload, 0, length);
	peer->sent += ret == WEFT_DONE;
	return ret;
}

int mock_send_in_place(struct weft_peer *peer, size_t length)
{
	const struct weft_header header = mock_header(peer->sent, length);
	void *room =
		mock_transport->reserve(peer->conn, length, &(size_t){length});

	if (!room)
		return WEFT_RETRY;
	mock_fill(room, length, peer->sent++);
	mock_transport->commit(peer->conn, &header, length);
	return WEFT_DONE;
}
