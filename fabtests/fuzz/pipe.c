#include "pipe.h"

enum {
	DEPTH = 8,
	WINDOWS = 16,
	CALLS = 4
};

struct weft_memory {
	char *base;
	size_t length;
	unsigned int access;
};

/* Each key is its own block, so that a lost one is a leak. */
struct weft_key {
	uint8_t window;
};

struct call {
	struct weft_rma rma;
	unsigned int access; /* 0 for a flush */
};

struct weft_conn {
	struct weft_peer *peer;
	struct weft_iface *iface;
	struct call calls[CALLS];
	int call_count;
};

struct weft_iface {
	struct weft_route *route;
	struct weft_conn conn;
	bool met;
	struct packets inbox;
	uint8_t greeting[WEFT_GREETING_SIZE];
	size_t greeting_length;
	struct weft_memory windows[WINDOWS];
};

static const struct weft_host *host;
static struct weft_transport_info abilities;
static struct weft_iface sides[2];
static int opened;
static bool broken, by_cells;

static struct weft_iface *opposite(const struct weft_iface *iface)
{
	return &sides[iface == &sides[0]];
}

void pipe_reset(struct input *script)
{
	for (int side = 0; side < 2; side++) {
		struct packet *next = TAILQ_FIRST(&sides[side].inbox);

		for (struct packet *packet; (packet = next); free(packet))
			next = TAILQ_NEXT(packet, link);
		sides[side] = (struct weft_iface){.conn.iface = &sides[side]};
		TAILQ_INIT(&sides[side].inbox);
	}
	opened = 0;
	broken = false;
	abilities = (struct weft_transport_info){
		.max_frame = WEFT_FRAME_MIN,
		.atomic_ops = 1 << WEFT_ATOMIC_CSWAP};
	abilities.bulk = choose(script, 4);
	abilities.flags = choose(script, 4) * WEFT_TRANSPORT_SEND_DELIVERS;
	abilities.atomic_widths = choose(script, 2) * 8;
	by_cells = choose(script, 2);
}

struct packets *pipe_inbox(int side)
{
	return &sides[side].inbox;
}

void pipe_break(void)
{
	broken = true;
}

static int pipe_query(const struct weft_host *services,
		      struct weft_transport_info *info, char *why)
{
	host = services;
	*info = abilities;
	return 0;
}

static int pipe_locate(struct weft_location *location, char *why)
{
	location->job = 1;
	return 0;
}

static int pipe_open(struct weft_route *route, uint64_t endpoint,
		     struct weft_transport_info *info,
		     struct weft_iface **iface, char *why)
{
	*iface = &sides[opened++];
	(*iface)->route = route;
	return 0;
}

static void pipe_close(struct weft_iface *iface)
{
	REQUIRE(!iface->conn.peer);
	for (int i = 0; i < WINDOWS; i++)
		REQUIRE(!iface->windows[i].access);
}

static int pipe_dial(struct weft_iface *iface, struct weft_peer *peer,
		     const struct weft_location *location, const void *greeting,
		     size_t length, struct weft_conn **conn, char *why)
{
	if (iface->met) {
		snprintf(why, WEFT_REASON_SIZE, "it connects only once");
		return -FI_EHOSTUNREACH;
	}
	memcpy(opposite(iface)->greeting, greeting, length);
	opposite(iface)->greeting_length = length;
	iface->met = true;
	iface->conn.peer = peer;
	*conn = &iface->conn;
	return 0;
}

static void pipe_disconnect(struct weft_conn *conn)
{
	conn->peer = NULL;
	conn->call_count = 0;
	broken = true;
}

static int pipe_send(struct weft_conn *conn, const struct weft_header *header,
		     const void *payload, size_t length)
{
	struct packets *inbox = &opposite(conn->iface)->inbox;
	struct packet *packet;
	int depth = 0;

	REQUIRE(conn->peer && length <= WEFT_FRAME_MIN);
	TAILQ_FOREACH(packet, inbox, link)
		if (++depth == DEPTH)
			return WEFT_RETRY;
	packet = calloc(1, sizeof(*packet));
	packet->header = *header;
	packet->length = length;
	if (length)
		memcpy(packet->payload, payload, length);
	TAILQ_INSERT_TAIL(inbox, packet, link);
	return WEFT_DONE;
}

static int pipe_expose(struct weft_iface *iface, void *base, size_t length,
		       unsigned int access, struct weft_memory **memory,
		       struct weft_packed_key *packed, char *why)
{
	for (int i = 0; i < WINDOWS; i++) {
		if (iface->windows[i].access)
			continue;
		iface->windows[i] = (struct weft_memory){base, length, access};
		*memory = &iface->windows[i];
		packed->length = 1;
		packed->data[0] = (uint8_t)i;
		return 0;
	}
	snprintf(why, WEFT_REASON_SIZE, "no window is free");
	return -FI_ENOSPC;
}

static void pipe_conceal(struct weft_iface *iface, struct weft_memory *memory)
{
	REQUIRE(memory->access);
	memory->access = 0;
}

static int pipe_unpack(struct weft_conn *conn, const void *packed,
		       size_t length, struct weft_key **key)
{
	if (length != 1)
		return -FI_EINVAL;
	*key = malloc(sizeof(**key));
	(*key)->window = *(const uint8_t *)packed % WINDOWS;
	return 0;
}

static void pipe_release(struct weft_iface *iface, struct weft_key *key)
{
	free(key);
}

/* The place at the other side, or NULL if the key does not allow it. */
static char *reach(const struct weft_conn *conn, const struct weft_key *key,
		   uint64_t remote, size_t length, unsigned int access)
{
	const struct weft_memory *window =
		&opposite(conn->iface)->windows[key->window];
	uint64_t offset = remote - (uintptr_t)window->base;

	return window->access & access && offset <= window->length &&
			       length <= window->length - offset
		       ? window->base + offset
		       : NULL;
}

static int begin(struct weft_conn *conn, const struct weft_rma *rma,
		 unsigned int access)
{
	REQUIRE(conn->peer && (rma->length || !access));
	if (conn->call_count == CALLS)
		return WEFT_RETRY;
	conn->calls[conn->call_count++] = (struct call){*rma, access};
	return WEFT_POSTED;
}

static int pipe_put(struct weft_conn *conn, const struct weft_rma *rma)
{
	return begin(conn, rma, WEFT_ACCESS_WRITE);
}

static int pipe_get(struct weft_conn *conn, const struct weft_rma *rma)
{
	return begin(conn, rma, WEFT_ACCESS_READ);
}

static int pipe_flush(struct weft_conn *conn, struct weft_op *op)
{
	return begin(conn, &(struct weft_rma){.op = op}, 0);
}

static int pipe_atomic(struct weft_conn *conn, const struct weft_atomic *atomic)
{
	char *place =
		reach(conn, atomic->key, atomic->remote, 8, WEFT_ACCESS_ATOMIC);

	if (!place)
		return -FI_EACCES;
	memcpy(atomic->result, place, 8);
	if (!memcmp(place, &atomic->compare, 8))
		memcpy(place, &atomic->operand, 8);
	return pipe_flush(conn, atomic->op);
}

static void finish_call(struct weft_conn *conn)
{
	const struct call call = conn->calls[0];
	const struct weft_rma *rma = &call.rma;
	char *place = call.access ? reach(conn, rma->key, rma->remote,
					  rma->length, call.access)
				  : NULL;

	memmove(conn->calls, conn->calls + 1,
		--conn->call_count * sizeof(call));
	if (place && call.access == WEFT_ACCESS_WRITE)
		memmove(place, rma->local, rma->length);
	else if (place)
		memmove(rma->local, place, rma->length);
	host->complete(rma->op, call.access && !place ? -FI_EACCES : 0);
}

/* From a block of just its size, so that reading past it is caught. */
static void deliver_packet(struct weft_iface *iface, struct packet *packet)
{
	void *payload = malloc(packet->length);

	TAILQ_REMOVE(&iface->inbox, packet, link);
	memcpy(payload, packet->payload, packet->length);
	host->deliver(iface->conn.peer, &packet->header, payload,
		      packet->length);
	free(payload);
	free(packet);
}

static bool fits_cell(const struct packet *packet)
{
	return by_cells && packet && packet->length <= WEFT_CELL_PAYLOAD;
}

static void deliver_cells(struct weft_iface *iface)
{
	struct packet *packet = TAILQ_FIRST(&iface->inbox), *next;
	struct weft_cell cells[DEPTH];
	size_t count = 0;

	for (; count < DEPTH && fits_cell(packet); packet = next) {
		next = TAILQ_NEXT(packet, link);
		TAILQ_REMOVE(&iface->inbox, packet, link);
		cells[count] = (struct weft_cell){.length = packet->length,
						  .header = packet->header};
		memcpy(cells[count++].payload, packet->payload, packet->length);
		free(packet);
	}
	host->deliver_cells(iface->conn.peer, cells, count);
}

static int pipe_poll(struct weft_iface *iface)
{
	struct weft_conn *conn = &iface->conn;

	if (iface->greeting_length && !iface->met) {
		iface->met = true;
		conn->peer = host->accept(iface->route, conn, iface->greeting,
					  iface->greeting_length);
	}
	if (!conn->peer)
		return 0;
	if (broken)
		host->fail(conn->peer, -FI_ECONNRESET, "the pipe broke");
	if (fits_cell(TAILQ_FIRST(&iface->inbox)))
		deliver_cells(iface);
	else if (!TAILQ_EMPTY(&iface->inbox))
		deliver_packet(iface, TAILQ_FIRST(&iface->inbox));
	else if (conn->call_count)
		finish_call(conn);
	else
		return 0;
	return 1;
}

/* The linker's --wrap hands this to the core, so it needs no handshake slots.
 */
const struct weft_transport_ops pipe_transport = {
	.query = pipe_query,
	.open = pipe_open,
	.close = pipe_close,
	.disconnect = pipe_disconnect,
	.send = pipe_send,
	.poll = pipe_poll,
	.expose = pipe_expose,
	.conceal = pipe_conceal,
	.unpack = pipe_unpack,
	.release = pipe_release,
	.put = pipe_put,
	.get = pipe_get,
	.flush = pipe_flush,
	.atomic = pipe_atomic,
	.locate = pipe_locate,
	.dial = pipe_dial,
};
