/* Callers that have no business with an endpoint, and peers that talk nonsense.
 */
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "scene.h"
#include "tap.h"

#define STRANGERS(title)                                                       \
	TEST(strangers, title, 2, .weft_only = true, .fatal = true)

enum {
	THRONG = 300,
	FEW = 5
};

/* This process's listener for the handshake with local peers. */
static int call_ourselves(void)
{
	for (int fd = 0; fd < 1024; fd++) {
		struct sockaddr_storage address = {0};
		socklen_t length = sizeof(address);
		int listening = 0, call;

		getsockopt(fd, SOL_SOCKET, SO_ACCEPTCONN, &listening,
			   &(socklen_t){sizeof(int)});
		getsockname(fd, (struct sockaddr *)&address, &length);
		if (!listening || !memmem(&address, length, "weft/", 5))
			continue;
		call = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
		OK(connect(call, (struct sockaddr *)&address, length));
		return call;
	}
	test_fail("the endpoint has no Unix socket");
}

static void await_hang_up(struct node *node, int fd)
{
	char answer[256];

	for (unsigned int turns = 0;;) {
		ssize_t got = recv(fd, answer, sizeof(answer), MSG_DONTWAIT);

		if (!got || (got < 0 && errno != EAGAIN))
			break;
		node_progress(node);
		test_pause(&turns, "the call to be dropped");
	}
	close(fd);
}

/* Some say nothing, some a little and some a lot. */
STRANGERS(a_throng_keeps_nobody_out)
{
	const char *noise = buffer_filled(MEDIUM, 1);
	int calls[THRONG];
	struct scene scene;
	long before;

	setenv("FI_WEFT_TIMEOUT", "500ms", 1);
	scene = scene_start();
	before = process_descriptors();
	for (int i = 0; i < THRONG; i++) {
		calls[i] = call_ourselves();
		send(calls[i], noise + i, i % 4 ? i % 8 : 1000, MSG_NOSIGNAL);
	}
	/* Ours are the callers' ends.  The endpoint holds a few of its own. */
	for (int i = 0; i < 20; i++) {
		CHECK(process_descriptors() <= before + THRONG + FEW);
		node_linger(scene.node, SETTLE / 4);
	}
	job_barrier();
	scene_exercise(&scene, OTHER);
	before = process_descriptors();
	for (int i = 0; i < THRONG; i++)
		await_hang_up(scene.node, calls[i]);
	CHECK(process_descriptors() <= before - THRONG);
	scene_exercise(&scene, OTHER);
}

STRANGERS(wrong_secret)
{
	struct scene scene = scene_start();
	struct node *node = scene.node;
	struct node_name name = {.length = sizeof(name.bytes)};

	OK(fi_av_lookup(node->av, node->peer[OTHER], name.bytes, &name.length));
	name.bytes[name.length - 1] ^= 1;
	node->peer[2] = node_insert(node, &name);
	expect_failure(send_pattern(node, OP_TSEND, 2, 1, SMALL),
		       "wrong secret");
	job_barrier();
	scene_exercise(&scene, OTHER);
}

static struct node *open_with_key(const char *key, const char *service)
{
	struct node *node =
		OPEN(.caps = ALL_CAPS, .disabled = true,
		     .host = service ? "127.0.0.1" : NULL, .service = service);

	test_close(&node->ep->fid);
	node->info->ep_attr->auth_key = key ? (uint8_t *)strdup(key) : NULL;
	node->info->ep_attr->auth_key_size = key ? strlen(key) : 0;
	OK(fi_endpoint(node->domain, node->info, &node->ep, NULL));
	test_own(&node->ep->fid);
	OK(fi_ep_bind(node->ep, &node->av->fid, 0));
	OK(fi_ep_bind(node->ep, &node->tx->fid, FI_TRANSMIT));
	OK(fi_ep_bind(node->ep, &node->rx->fid, FI_RECV));
	OK(fi_enable(node->ep));
	return node;
}

/* Anybody can know a node and service, so the key is all that guards them. */
STRANGERS(auth_key)
{
	static const char *const wrong[] = {NULL, "sesamE", "sesam", "sesame!"};
	const char *service = reserve_service();
	struct node *node = open_with_key("sesame", job_rank ? service : NULL);

	for (size_t i = 0; job_rank == 0 && i < COUNT_OF(wrong); i++) {
		struct node *stranger = open_with_key(wrong[i], NULL);

		insert_service(stranger, 1, service);
		expect_failure(send_pattern(stranger, OP_TSEND, 1, 1, MEDIUM),
			       "auth_key");
	}
	insert_service(node, 1, service);
	pass_message(node, 1, SMALL);
}

static atomic_bool garbling;

static int send_garbled(struct weft_conn *conn,
			const struct weft_header *header, const void *payload,
			size_t length)
{
	static const struct weft_header garbage = {
		{UINT64_MAX, UINT64_MAX, UINT64_MAX}};

	return tap_send(conn, garbling ? &garbage : header, payload, length);
}

/* fabtests/fuzz tries the frames that are only slightly wrong. */
TEST(strangers, malformed_frame, 3, .weft_only = true, .fatal = true)
{
	struct scene scene;

	if (job_rank == VICTIM)
		tap_transport(send_garbled);
	scene = scene_start();
	if (job_rank != BYSTANDER)
		scene_exercise(&scene, OTHER);
	scene.node->expects_loss = job_rank != BYSTANDER;
	job_barrier();
	garbling = true;
	if (job_rank == VICTIM)
		POST(scene.node, OP_TSEND, FORM_INJECT, .peer = SURVIVOR);
	if (job_rank != BYSTANDER)
		expect_failure(POST(scene.node, OP_TRECV, .peer = OTHER,
				    .directed = true),
			       job_rank == SURVIVOR ? "it sent" : "");
	if (job_rank != VICTIM)
		scene_exercise(&scene, SURVIVOR + BYSTANDER - job_rank);
}
