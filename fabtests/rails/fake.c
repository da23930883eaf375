#include "fake.h"

#include "../unit/unit.h"

enum {
	NICS = 4,
	CONNS = 2 * NICS,
	/* Of the polls at which a cut NIC's packet lands after all. */
	LATE_ONE_IN = 40
};

struct packet {
	struct weft_header header;
	char *to;	    /* of a put */
	struct weft_op *op; /* the same, or of its acknowledgement */
	bool written;	    /* its header is a put_data's data and length */
	size_t length;
	STAILQ_ENTRY(packet) link;
	char bytes[];
};

struct weft_pd {
	int nic;
};

struct weft_iface {
	int nic;
	const struct weft_host *host;
};

struct weft_conn {
	struct weft_iface *iface; /* NULL once disconnected */
	struct weft_peer *peer;
	struct weft_conn *other;
	bool failed;
	STAILQ_HEAD(, packet) arriving;
};

bool fake_needs_flush;
size_t fake_padding;

static struct weft_pd pds[NICS];
static struct weft_conn conns[CONNS];
static size_t conn_count, bytes_put[NICS], notices;
static unsigned int state;
static bool is_cut[NICS];
static int objects;

void fake_reset(unsigned int seed)
{
	memset(is_cut, 0, sizeof(is_cut));
	memset(bytes_put, 0, sizeof(bytes_put));
	conn_count = notices = 0;
	state = seed;
}

unsigned int fake_random(unsigned int bound)
{
	return (unsigned int)rand_r(&state) % bound;
}

size_t fake_bytes_put(int nic)
{
	return bytes_put[nic];
}

size_t fake_notices(void)
{
	return notices;
}

int fake_objects(void)
{
	return objects;
}

static int open_pd(struct weft_transport_info *info, struct weft_pd **pd,
		   char *why)
{
	int nic = info->rdma_ports[strlen("fake")] - '0';

	pds[nic].nic = nic;
	*pd = &pds[nic];
	return 0;
}

static void close_pd(struct weft_pd *pd)
{
}

static int reg(struct weft_pd *pd, const struct weft_reg *range,
	       struct weft_memory **memory, struct weft_packed_key *packed,
	       char *why)
{
	if (is_cut[pd->nic])
		return -FI_EIO;
	if (range->kind == WEFT_MEMORY_CUDA && pd->nic == FAKE_NO_GPU)
		return -FI_EOPNOTSUPP;
	packed->length = 1;
	packed->data[0] = (uint8_t)pd->nic;
	*memory = (struct weft_memory *)pd;
	objects++;
	return 0;
}

static void dereg(struct weft_pd *pd, struct weft_memory *memory)
{
	assert_ptr_equal(memory, pd);
	objects--;
}

static int unpack(struct weft_conn *conn, const void *packed, size_t length,
		  struct weft_key **key)
{
	if (length != 1 || *(const uint8_t *)packed != conn->iface->nic)
		return -FI_EINVAL;
	*key = (struct weft_key *)conn->iface;
	objects++;
	return 0;
}

static void release(struct weft_iface *iface, struct weft_key *key)
{
	assert_ptr_equal(key, iface);
	objects--;
}

static int open_iface(struct weft_route *route, uint64_t endpoint,
		      struct weft_transport_info *info,
		      struct weft_iface **iface, char *why)
{
	*iface = malloc(sizeof(**iface));
	assert_non_null(*iface);
	**iface = (struct weft_iface){info->pd->nic, info->host};
	return 0;
}

static void close_iface(struct weft_iface *iface)
{
	free(iface);
}

static int prepare(struct weft_iface *iface, struct weft_peer *peer,
		   struct weft_offer *offer, struct weft_conn **conn, char *why)
{
	*conn = &conns[conn_count];
	**conn = (struct weft_conn){.iface = iface, .peer = peer};
	STAILQ_INIT(&(*conn)->arriving);
	offer->length = 1 + fake_padding;
	memset(offer->data, (int)conn_count++, offer->length);
	objects++;
	return 0;
}

static int connect_conn(struct weft_conn *conn, const struct weft_offer *offer,
			char *why)
{
	if (offer->length != 1 + fake_padding || offer->data[0] >= conn_count)
		return -FI_EINVAL;
	conn->other = &conns[offer->data[0]];
	return 0;
}

static void disconnect(struct weft_conn *conn)
{
	struct packet *next;

	for (struct packet *each = STAILQ_FIRST(&conn->arriving); each;
	     each = next) {
		next = STAILQ_NEXT(each, link);
		free(each);
	}
	conn->iface = NULL;
	objects--;
}

static void transmit(struct weft_conn *conn, struct packet what,
		     const void *bytes)
{
	struct packet *packet;

	if (!conn->other->iface)
		return;
	packet = malloc(sizeof(*packet) + what.length);
	assert_non_null(packet);
	*packet = what;
	if (what.length)
		memcpy(packet->bytes, bytes, what.length);
	STAILQ_INSERT_TAIL(&conn->other->arriving, packet, link);
}

static int send_frame(struct weft_conn *conn, const struct weft_header *header,
		      const void *payload, size_t length)
{
	assert_non_null(conn->iface);
	if (conn->failed || !fake_random(4))
		return WEFT_RETRY;
	transmit(conn, (struct packet){.header = *header, .length = length},
		 payload);
	return WEFT_DONE;
}

static int put(struct weft_conn *conn, const struct weft_rma *rma)
{
	assert_ptr_equal(rma->key, conn->iface);
	assert_int_equal(!(rma->flags & WEFT_RMA_VISIBLE), fake_needs_flush);
	if (conn->failed || !fake_random(4))
		return WEFT_RETRY;
	bytes_put[conn->iface->nic] += rma->length;
	transmit(conn,
		 (struct packet){.to = (char *)(uintptr_t)rma->remote,
				 .op = fake_needs_flush ? NULL : rma->op,
				 .length = rma->length},
		 rma->local);
	return fake_needs_flush ? WEFT_DONE : WEFT_POSTED;
}

static int put_data(struct weft_conn *conn, const struct weft_rma *rma,
		    uint64_t data)
{
	int ret = put(conn, rma);

	if (ret != WEFT_POSTED)
		return ret;
	notices++;
	transmit(conn,
		 (struct packet){.header = {{data, rma->length}},
				 .written = true},
		 NULL);
	return ret;
}

/* An empty put, behind the others. */
static int flush(struct weft_conn *conn, struct weft_op *op)
{
	static char nowhere;

	assert_true(fake_needs_flush);
	if (conn->failed || !fake_random(4))
		return WEFT_RETRY;
	transmit(conn, (struct packet){.to = &nowhere, .op = op}, NULL);
	return WEFT_POSTED;
}

static void land(struct weft_conn *conn, struct packet *packet)
{
	const struct weft_host *host = conn->iface->host;

	STAILQ_REMOVE(&conn->arriving, packet, packet, link);
	if (packet->to) {
		memcpy(packet->to, packet->bytes, packet->length);
		if (packet->op)
			transmit(conn, (struct packet){.op = packet->op}, NULL);
	} else if (packet->op) {
		host->complete(packet->op, 0);
	} else if (packet->written) {
		host->written(conn->peer, packet->header.word[0],
			      packet->header.word[1]);
	} else {
		host->deliver(conn->peer, &packet->header, packet->bytes,
			      packet->length);
	}
	free(packet);
}

/* A NIC stores a put whether or not its process polls. */
static void land_a_put(struct weft_conn *conn)
{
	struct packet *packet;

	if (!conn->iface ||
	    fake_random(is_cut[conn->iface->nic] ? LATE_ONE_IN : 2))
		return;
	STAILQ_FOREACH(packet, &conn->arriving, link)
		if (packet->to)
			break;
	if (packet)
		land(conn, packet);
}

static int poll_iface(struct weft_iface *iface)
{
	int count = 0;

	for (struct weft_conn *conn = conns; conn < conns + conn_count; conn++)
		land_a_put(conn);
	for (struct weft_conn *conn = conns; conn < conns + conn_count; conn++)
		for (unsigned int n = is_cut[iface->nic]
					      ? !fake_random(LATE_ONE_IN)
					      : fake_random(6);
		     n && conn->iface == iface &&
		     !STAILQ_EMPTY(&conn->arriving);
		     n--, count++)
			land(conn, STAILQ_FIRST(&conn->arriving));
	return count;
}

void fake_cut(int nic)
{
	unsigned int ends = 1 + fake_random(3);

	is_cut[nic] = true;
	for (struct weft_conn *conn = conns; conn < conns + conn_count;
	     conn++) {
		if (!conn->iface || conn->iface->nic != nic)
			continue;
		conn->failed = ends & 1;
		ends >>= 1;
		if (conn->failed)
			(conn->iface->host->fail)(conn->peer, -FI_ENETDOWN,
						  "cut");
	}
}

void fake_forge(int nic, struct weft_header header, size_t length)
{
	conns[nic].iface->host->deliver(conns[nic].peer, &header, "payload",
					length);
}

const struct weft_transport_ops fake_ops = {
	.open_pd = open_pd,
	.close_pd = close_pd,
	.reg = reg,
	.dereg = dereg,
	.unpack = unpack,
	.release = release,
	.open = open_iface,
	.close = close_iface,
	.prepare = prepare,
	.connect = connect_conn,
	.disconnect = disconnect,
	.send = send_frame,
	.poll = poll_iface,
	.put = put,
	.put_data = put_data,
	.flush = flush,
};
