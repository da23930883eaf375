/*
 * The tcp transport's parser, against a peer that sends anything.  The same
 * bytes go to two connections, whole and in pieces, and must have the same
 * effect.
 */
#include <sys/socket.h>
#include <unistd.h>

#include "input.h"
#include "tcp/wire.h"

enum {
	STREAM_MAX = 150000,
	SINK_SIZE = 5000,
	PLACES_MAX = 512,
};

/* What one connection has led to. */
struct weft_peer {
	uint64_t hash; /* of the frames */
	int failure;
	char sink[SINK_SIZE];
};

static struct input script;
static uint8_t stream[STREAM_MAX];
static size_t stream_length;
/* Where the stream has a put that names the sink. */
static size_t places[PLACES_MAX], place_count;

static void deliver(struct weft_peer *peer, const struct weft_header *header,
		    const void *payload, size_t length)
{
	REQUIRE(!peer->failure && length <= TCP_MAX_FRAME);
	peer->hash = weft_hash_bytes(header, sizeof(*header), peer->hash);
	peer->hash = weft_hash_bytes(payload, length, peer->hash + length);
}

static void fail(struct weft_peer *peer, int status, const char *why)
{
	REQUIRE(!peer->failure && status < 0 && *why);
	peer->failure = status;
}

static int watch(struct weft_route *route, int fd)
{
	return 0;
}

static void unwatch(struct weft_route *route, int fd)
{
}

static int leave_unset(const char *name, int *value, char *why)
{
	return 0;
}

static const struct weft_host host = {.size = sizeof(host),
				      .deliver = deliver,
				      .fail = fail,
				      .watch = watch,
				      .unwatch = unwatch,
				      .setting_switch = leave_unset};

static uint32_t some_length(void)
{
	static const uint32_t edges[] = {
		0, 32, 480, 512, SINK_SIZE, TCP_MAX_FRAME, TCP_MAX_SEGMENT};

	if (choose(&script, 2))
		return choose(&script, 256);
	return edges[choose(&script, weft_count(edges))] + choose(&script, 3) -
	       1;
}

static void add_record(void)
{
	struct tcp_record record = {.kind = TCP_RECORD_FRAME +
					    choose(&script, 2)};
	size_t payload;

	record.length = some_length();
	take(&script, &record.header, 2);
	record.address = some_length();
	if (choose(&script, 16) == 15)
		take(&script, &record, sizeof(record));
	else if (record.kind == TCP_RECORD_PUT && choose(&script, 4) &&
		 place_count < PLACES_MAX)
		places[place_count++] = stream_length;
	memcpy(stream + stream_length, &record, sizeof(record));
	stream_length += sizeof(record);
	payload = weft_min(record.length, STREAM_MAX - stream_length);
	for (size_t i = 0; i < payload; i++, stream_length++)
		stream[stream_length] = (uint8_t)(stream_length % 251);
}

/* Puts are written with an offset, and no id. */
static void aim(uint8_t *bytes, const struct weft_packed_key *key,
		const char *sink)
{
	for (size_t i = 0; i < place_count; i++) {
		struct tcp_record record;

		memcpy(&record, bytes + places[i], sizeof(record));
		memcpy(&record.memory, key->data, sizeof(record.memory));
		record.address += (uintptr_t)sink;
		memcpy(bytes + places[i], &record, sizeof(record));
	}
}

static void feed(struct weft_iface *iface, int fd, const uint8_t *bytes,
		 bool in_pieces, const struct weft_peer *peer)
{
	for (size_t at = 0; at < stream_length && !peer->failure;) {
		size_t piece = in_pieces && script.size
				       ? some_length() % 8192 + 1
				       : 65536;
		ssize_t sent = send(fd, bytes + at,
				    weft_min(piece, stream_length - at), 0);

		REQUIRE(sent > 0);
		at += (size_t)sent;
		while (weft_transport.poll(iface))
			continue;
	}
	close(fd);
	while (!peer->failure)
		weft_transport.poll(iface);
}

static void run(struct weft_peer *peer, bool in_pieces)
{
	static uint8_t bytes[STREAM_MAX];
	const struct weft_transport_ops *ops = &weft_transport;
	struct weft_transport_info info = {.host = &host};
	static struct weft_offer offer;
	struct weft_packed_key key;
	char why[WEFT_REASON_SIZE];
	struct weft_memory *memory;
	struct weft_iface *iface;
	struct weft_conn *conn;
	int fds[2];

	REQUIRE(!socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, fds));
	REQUIRE(!ops->query(&host, &info, why) &&
		!ops->open(NULL, 1, &info, &iface, why) &&
		!ops->prepare(iface, peer, &offer, &conn, why) &&
		!ops->connect(conn, &offer, why) &&
		!ops->adopt(conn, fds[0], fds[0], why) &&
		!ops->expose(iface, peer->sink, SINK_SIZE, WEFT_ACCESS_WRITE,
			     &memory, &key, why));
	memcpy(bytes, stream, stream_length);
	aim(bytes, &key, peer->sink);
	feed(iface, fds[1], bytes, in_pieces, peer);
	ops->disconnect(conn);
	ops->conceal(iface, memory);
	ops->close(iface);
	close(fds[0]);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct weft_peer whole = {0}, pieces = {0};

	script = (struct input){data, size};
	stream_length = place_count = 0;
	for (unsigned int left = choose(&script, 24);
	     left && stream_length + sizeof(struct tcp_record) <= STREAM_MAX;
	     left--)
		add_record();
	run(&whole, false);
	run(&pieces, true);
	REQUIRE(whole.hash == pieces.hash && whole.failure == pieces.failure);
	REQUIRE(!memcmp(whole.sink, pieces.sink, SINK_SIZE));
	return 0;
}
