#include "mock_core.h"

#include <dlfcn.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <unistd.h>

const struct weft_transport_ops *ucx;
struct weft_transport_info info;
struct weft_peer near, far;

static uint8_t pattern[WEFT_EAGER_MAX + 256];
static bool may_call_back;

static struct weft_header header_of(uint64_t number, size_t length)
{
	return (struct weft_header){
		{number % 5 ? number : ~number, ~length, number % 11 / 8}};
}

static void deliver(struct weft_peer *peer, const struct weft_header *header,
		    const void *payload, size_t length)
{
	const struct weft_header expected = header_of(peer->received, length);

	assert_true(may_call_back);
	assert_memory_equal(header, &expected, sizeof(expected));
	assert_true(!memcmp(payload, pattern + peer->received % 256, length));
	peer->received++;
}

static void complete(struct weft_op *op, int status)
{
	assert_true(may_call_back);
	assert_false(op->done);
	*op = (struct weft_op){true, status};
}

static void fail_peer(struct weft_peer *peer, int status, const char *why)
{
	peer->failed = true;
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
}

__attribute__((format(printf, 2, 3))) static void
log_line(enum weft_log_level level, const char *format, ...)
{
	va_list arguments;

	if (level != WEFT_LOG_WARN)
		return;
	va_start(arguments, format);
	vfprintf(stderr, format, arguments);
	va_end(arguments);
	fputc('\n', stderr);
}

static int unset_text(const char *name, char *value, size_t size, char *why)
{
	return 0;
}

static int unset_number(const char *name, uint64_t min, uint64_t max,
			uint64_t *value, char *why)
{
	return 0;
}

static const struct weft_host host = {
	.size = sizeof(host),
	.deliver = deliver,
	.complete = complete,
	.fail = fail_peer,
	.watch = watch,
	.unwatch = unwatch,
	.need_poll = need_poll,
	.log = log_line,
	.setting_text = unset_text,
	.setting_number = unset_number,
};

static char why[WEFT_REASON_SIZE];

static void must(int ret)
{
	if (ret)
		fail_msg("%s", why);
}

void load_transport(const char *path)
{
	void *library = dlopen(path, RTLD_NOW | RTLD_NODELETE);

	if (!library)
		fail_msg("%s", dlerror());
	ucx = dlsym(library, "weft_transport");
	must(ucx->query(&host, &info, why));
	for (size_t i = 0; i < sizeof(pattern); i++)
		pattern[i] = (uint8_t)(i * 7 + i / 251);
}

static void prepare_conn(struct weft_peer *side)
{
	side->failed = false;
	must(ucx->prepare(side->iface, side, &side->offer, &side->conn, why));
}

static void prepare(struct weft_peer *side)
{
	*side = (struct weft_peer){.route.epoll = epoll_create1(0)};
	must(ucx->open(&side->route, (uintptr_t)side, &info, &side->iface,
		       why));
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
	must(ucx->connect(side->conn, &other->offer, why));
}

void start_pair(void)
{
	prepare_pair(NULL);
	start_side(&near, &far);
	start_side(&far, &near);
}

void start_pair_again(void)
{
	disconnect(&near);
	disconnect(&far);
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

void disconnect(struct weft_peer *side)
{
	if (side->conn)
		ucx->disconnect(side->conn);
	side->conn = NULL;
}

void close_side(struct weft_peer *side)
{
	disconnect(side);
	ucx->close(side->iface);
	close(side->route.epoll);
}

int close_pair(void **state)
{
	close_side(&near);
	close_side(&far);
	return 0;
}

int poll_side(struct weft_peer *side)
{
	int count;

	may_call_back = true;
	count = ucx->poll(side->iface);
	may_call_back = false;
	return count;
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
	while (!op->done) {
		assert_false(near.failed);
		poll_both();
	}
	op->done = false;
	return op->status;
}

bool send_frame(struct weft_peer *side, size_t length)
{
	static uint8_t buffer[WEFT_EAGER_MAX];
	const struct weft_header header = header_of(side->sent, length);
	int ret;

	memcpy(buffer, pattern + side->sent % 256, length);
	ret = ucx->send(side->conn, &header, buffer, length);
	memset(buffer, 0, length);
	assert_false(side->failed);
	side->sent += ret == WEFT_DONE;
	return ret == WEFT_DONE;
}
