/* Bad connections to rank 0's own handshake port, while rank 1 is its peer. */
#include <errno.h>
#include <netinet/in.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/siphash.h"
#include "cm/cm_msg.h"
#include "common.h"

struct greeting {
	struct weft_cm_msg msg;
	struct weft_hello hello;
} __attribute__((packed));

static struct node *start(void)
{
	enter_host(1 + job_rank);
	setenv("FI_LOG_LEVEL", "warn", 1);
	setenv("FI_WEFT_TIMEOUT", "3s", 1);
	return START(.caps = FI_TAGGED);
}

static struct weft_name name_of(const struct node *node)
{
	struct node_name bytes = node_name(node);
	struct weft_name name;

	memcpy(&name, bytes.bytes, sizeof(name));
	return name;
}

/* What a second endpoint on this host would rightly say. */
static struct greeting greeting_for(const struct node *node)
{
	struct weft_name to = name_of(node), from = to;

	from.endpoint = weft_siphash((uint64_t[]){1, 2}) | 1;
	return (struct greeting){
		.msg = {WEFT_CM_MAGIC, WEFT_WIRE_VERSION, WEFT_CM_HELLO, 0,
			sizeof(struct weft_hello)},
		.hello = {.to = to,
			  .from = from,
			  .incarnation = from.endpoint,
			  .credential = {1, 2}},
	};
}

static int call(const struct node *node, const void *bytes, size_t length)
{
	const struct weft_name name = name_of(node);
	const struct sockaddr_in address = {
		.sin_family = AF_INET,
		.sin_port = htons(name.port),
		.sin_addr.s_addr = name.ip.s6_addr32[3],
	};
	int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);

	OK(connect(fd, (const struct sockaddr *)&address, sizeof(address)));
	EQUAL(send(fd, bytes, length, MSG_NOSIGNAL), length);
	return fd;
}

static void await_hang_up(struct node *node, int fd)
{
	char answer[256];
	ssize_t got;

	for (unsigned int turns = 0;
	     (got = recv(fd, answer, sizeof(answer), MSG_DONTWAIT)) > 0 ||
	     (got < 0 && errno == EAGAIN);) {
		node_progress(node);
		test_pause(&turns, "the connection to be dropped");
	}
	close(fd);
}

/* The real peer is first met while the stranger waits, and is there after. */
static void check_dropped(struct node *node, const void *bytes, size_t length,
			  const char *cause)
{
	int log = memfd_create("log", MFD_CLOEXEC), saved = dup(STDERR_FILENO);
	char *text = test_alloc(64 * KIB);
	int fd = -1;

	dup2(log, STDERR_FILENO);
	if (job_rank == 0)
		fd = call(node, bytes, length);
	exchange(node, 8);
	if (job_rank == 0)
		await_hang_up(node, fd);
	exchange(node, MIB);
	dup2(saved, STDERR_FILENO);

	CHECK(pread(log, text, 64 * KIB - 1, 0) >= 0);
	close(saved);
	close(log);
	if (job_rank == 0 &&
	    (!strstr(text, "dropped a connection") || !strstr(text, cause)))
		test_fail("the log lacks \"%s\": %s", cause, text);
	finish(node);
	EQUAL(sends_by("tcp"), 2);
}

/* Shows that each case below is refused for its one fault. */
TEST(strangers, right_greeting_is_welcomed, 2)
{
	struct node *node = start();
	const struct greeting greeting = greeting_for(node);
	int fd = call(node, &greeting, sizeof(greeting));
	struct weft_cm_msg answer;

	EQUAL(recv(fd, &answer, sizeof(answer), MSG_WAITALL), sizeof(answer));
	EQUAL(answer.type, WEFT_CM_WELCOME);
	close(fd);
	exchange(node, 8);
}

TEST(strangers, wrong_secret, 2)
{
	struct node *node = start();
	struct greeting greeting = greeting_for(node);

	greeting.hello.to.secret ^= 1;
	check_dropped(node, &greeting, sizeof(greeting), "wrong secret");
}

/* It knows all of the peer's name, as every rank of a job does. */
TEST(strangers, name_of_a_live_peer, 2)
{
	struct node *node = start();
	struct greeting greeting = greeting_for(node);
	struct weft_name name;

	OK(fi_av_lookup(node->av, node->peer[1], &name,
			&(size_t){sizeof(name)}));
	greeting.hello.from = name;
	greeting.hello.incarnation = name.endpoint;
	greeting.hello.serial = 1000;
	check_dropped(node, &greeting, sizeof(greeting), "claims the name");
}

TEST(strangers, another_wire_version, 2)
{
	struct node *node = start();
	struct greeting greeting = greeting_for(node);

	greeting.msg.version++;
	check_dropped(node, &greeting, sizeof(greeting), "wire version");
}

TEST(strangers, garbage, 2)
{
	const char request[] = "GET / HTTP/1.1\r\n\r\n";

	check_dropped(start(), request, sizeof(request), "malformed");
}

TEST(strangers, huge_length, 2)
{
	struct node *node = start();
	struct greeting greeting = greeting_for(node);

	greeting.msg.length = UINT32_MAX;
	check_dropped(node, &greeting, sizeof(greeting), "malformed");
}

TEST(strangers, silence, 2)
{
	check_dropped(start(), "", 0, "silent");
}

TEST(strangers, half_a_greeting, 2)
{
	struct node *node = start();
	const struct greeting greeting = greeting_for(node);

	check_dropped(node, &greeting, sizeof(greeting) / 2, "silent");
}
