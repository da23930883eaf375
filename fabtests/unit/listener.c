/* A listener with no endpoint, on real Unix sockets. */
#include "cm/listener.h"

#include <sys/epoll.h>
#include <unistd.h>

#include "base/fork.h"
#include "cm/network.h"
#include "unit.h"

static struct weft_listener listener;
static const uint64_t credential[] = {5, 6};
static int epoll_fd, client_epoll_fd, requests;

static int start(void **state)
{
	static const struct weft_settings settings = {.timeout =
							      60 * WEFT_SECOND};
	char why[WEFT_REASON_SIZE];

	epoll_fd = epoll_create1(0);
	client_epoll_fd = epoll_create1(0);
	return weft_listener_init(&listener, &settings, epoll_fd, why) ||
	       weft_listener_listen(&listener, true, false,
				    &(struct weft_location){0}, why);
}

static int stop(void **state)
{
	weft_listener_stop(&listener);
	return close(epoll_fd) || close(client_epoll_fd);
}

static struct weft_cm_sock *connect_with(uint64_t secret, uint64_t first_word)
{
	uint64_t incarnation = weft_incarnation_of(credential);
	struct weft_hello hello = {
		.to = listener.name,
		.from = {.version = WEFT_NAME_VERSION, .endpoint = incarnation},
		.incarnation = incarnation,
		.credential = {first_word, credential[1]}};
	struct weft_cm_sock *sock =
		weft_cm_sock_new(weft_connect_unix(&listener.name),
				 client_epoll_fd, WEFT_SOCK_HELLO_SENT);

	assert_non_null(sock);
	hello.to.secret = secret;
	assert_int_equal(weft_cm_sock_send(sock, WEFT_CM_HELLO, &hello,
					   sizeof(hello), NULL, 0),
			 0);
	return sock;
}

static void refuse(struct weft_listener *unused,
		   struct weft_conn_request *request)
{
	assert_int_equal(request->hello.from.endpoint,
			 weft_incarnation_of(credential));
	weft_conn_request_reject(request, "not today");
	requests++;
}

static void expect_refusal(struct weft_cm_sock *sock, const char *text)
{
	char why[WEFT_REASON_SIZE];

	assert_int_equal(weft_cm_sock_read(sock, why), 0);
	assert_int_equal(sock->msg.type, WEFT_CM_REJECT);
	assert_string_equal(sock->body, text);
	weft_cm_sock_free(sock);
}

static void asks_its_owner_only_with_the_secret(void **state)
{
	struct weft_cm_sock *right = connect_with(listener.name.secret, 5);
	struct weft_cm_sock *wrong = connect_with(~listener.name.secret, 5);
	struct weft_cm_sock *impostor = connect_with(listener.name.secret, 4);
	struct epoll_event event;

	listener.on_request = refuse;
	assert_int_equal(epoll_wait(epoll_fd, &event, 1, 0), 1);
	assert_null(event.data.ptr);
	weft_listener_accept(&listener);
	assert_int_equal(requests, 1);
	assert_true(weft_listener_due(&listener) == WEFT_NEVER);
	expect_refusal(right, "not today");
	expect_refusal(wrong, "it has the wrong secret");
	expect_refusal(impostor, "it claims the name of another endpoint");
}

/* The first vector of the SipHash paper's reference code. */
static void incarnations_are_siphash(void **state)
{
	const uint64_t key[] = {0x0706050403020100, 0x0f0e0d0c0b0a0908};

	assert_true(weft_incarnation_of(key) ==
		    (0x726fdb47dd0e0e31 & ~WEFT_MEMBER_MASK));
}

UNIT_MAIN(cmocka_unit_test_setup_teardown(asks_its_owner_only_with_the_secret,
					  start, stop),
	  cmocka_unit_test(incarnations_are_siphash))
