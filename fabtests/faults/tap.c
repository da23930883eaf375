#include "tap.h"

#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "harness.h"

enum {
	CONNECTIONS = 8
};

tap_function *tap_send;

static struct weft_transport_ops honest;
static const struct weft_host *host;
static atomic_int frames_left = -1, room = CONNECTIONS, refusals;

static struct connection {
	struct weft_conn *conn;
	struct weft_peer *peer;
	bool broken;
} connections[CONNECTIONS];

static struct connection *find(const struct weft_conn *conn)
{
	for (size_t i = 0; i < CONNECTIONS; i++)
		if (connections[i].conn == conn)
			return &connections[i];
	abort();
}

static int query(const struct weft_host *given,
		 struct weft_transport_info *info, char *why)
{
	host = given;
	return honest.query(given, info, why);
}

static int prepare(struct weft_iface *iface, struct weft_peer *peer,
		   struct weft_offer *offer, struct weft_conn **conn, char *why)
{
	int ret;

	if (room <= 0) {
		refusals++;
		snprintf(why, WEFT_REASON_SIZE, "the test has no room");
		return -FI_ENOSPC;
	}
	ret = honest.prepare(iface, peer, offer, conn, why);
	if (!ret)
		*find(NULL) = (struct connection){*conn, peer, false};
	room -= !ret;
	return ret;
}

static void disconnect(struct weft_conn *conn)
{
	find(conn)->conn = NULL;
	room++;
	honest.disconnect(conn);
}

int tap_send_or_fail(struct weft_conn *conn, const struct weft_header *header,
		     const void *payload, size_t length)
{
	struct connection *connection = find(conn);

	connection->broken |= frames_left >= 0 && frames_left-- == 0;
	if (!connection->broken)
		return tap_send(conn, header, payload, length);
	host->fail(connection->peer, -FI_ECONNRESET, "the test broke it");
	return WEFT_RETRY;
}

void tap_limit_connections(int count)
{
	room = count;
}

int tap_refusals(void)
{
	return refusals;
}

void tap_fail_after(int frames)
{
	frames_left = frames;
}

/* Changes this process's copy of the transport's table. */
void tap_transport(tap_function *send)
{
	struct weft_transport_ops *table;
	char path[PATH_MAX];
	size_t into_page;
	void *library;

	/* Its connections must be the core's own, for fail and the limit. */
	setenv("FI_WEFT_RAILS", "1", 1);
	snprintf(path, sizeof(path), "%s/libweft-%s.so",
		 getenv("FI_PROVIDER_PATH") ?: ".",
		 test_options.transport ?: "shm");
	library = dlopen(path, RTLD_NOW);
	if (!library)
		test_skip("%s", dlerror());
	table = dlsym(library, "weft_transport");
	into_page = (uintptr_t)table % getpagesize();
	OK(mprotect((char *)table - into_page, into_page + sizeof(*table),
		    PROT_READ | PROT_WRITE));
	honest = *table;
	tap_send = table->send;
	table->query = query;
	table->prepare = prepare;
	table->disconnect = disconnect;
	table->send = send;
	table->reserve = NULL;
	table->commit = NULL;
	table->ring = NULL;
	table->announce = NULL;
}
