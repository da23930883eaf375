/*
 * Two endpoints of the whole provider work with each other, while the script
 * alters, repeats, drops and invents the frames between them.  Whatever
 * happens, each operation ends once, its buffer is left alone afterwards, and a
 * read-only region stays as it was.  The script plays the service thread and
 * the clock.
 */
#include <rdma/fi_atomic.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_tagged.h>
#include <rdma/providers/fi_prov.h>

#include "base/service.h"
#include "ep/wire.h"
#include "pipe.h"

enum {
	STEPS_MAX = 100,
	REGION = 40000,
	READ_ONLY = 0, /* keys */
	WRITABLE = 1,
};

static struct side {
	struct fid_domain *domain;
	struct fid_av *av;
	struct fid_cq *cq;
	struct fid_ep *ep;
	struct fid_mr *mrs[2];
	char *regions[2];
	struct weft_client *client;
	int pending;
} sides[2];

static struct input script;
static struct fid_fabric *fabric;
static struct fi_info *info;
static struct weft_client *newest_client;
static uint64_t now = WEFT_SECOND;

struct fi_provider *fi_prov_ini(void);
uint64_t __wrap_weft_now(void);
void __wrap_weft_nap(uint64_t duration);
int __wrap_weft_registry_load(const char *name, struct weft_transport_ops *ops,
			      char *why);
int __wrap_weft_service_add(struct weft_service *service,
			    struct weft_client *client, int control_fd,
			    char *why);
void __wrap_weft_service_remove(struct weft_client *client);

uint64_t __wrap_weft_now(void)
{
	return now += 100 * WEFT_US;
}

void __wrap_weft_nap(uint64_t duration)
{
	now += 100 * duration;
}

int __wrap_weft_registry_load(const char *name, struct weft_transport_ops *ops,
			      char *why)
{
	*ops = pipe_transport;
	return 0;
}

int __wrap_weft_service_add(struct weft_service *service,
			    struct weft_client *client, int control_fd,
			    char *why)
{
	client->kicked = true;
	newest_client = client;
	return 0;
}

void __wrap_weft_service_remove(struct weft_client *client)
{
	REQUIRE(client->kicked);
}

static uint64_t some_number(void)
{
	static const uint64_t edges[] = {
		0,	8,	    2048,      8192,
		REGION, UINT32_MAX, INT64_MAX, UINT64_MAX - REGION};
	unsigned int pick = choose(&script, 256);

	return edges[pick % 8] + (pick / 8 % 4 - UINT64_C(1)) *
					 (1 + 7 * (pick / 32 % 2)) *
					 (pick / 64 % 2);
}

static size_t some_size(void)
{
	static const size_t sizes[] = {8,    0,	   16,	  3000,
				       8192, 8193, 20000, REGION};

	return sizes[choose(&script, weft_count(sizes))];
}

static ssize_t post_atomic(struct side *side, char *buffer, size_t size,
			   uint64_t key)
{
	size_t count = weft_min(size / 8, 2);

	if (choose(&script, 2))
		return fi_compare_atomic(side->ep, buffer, count, NULL, buffer,
					 NULL, buffer, NULL, 0, 8, key,
					 FI_UINT64, FI_CSWAP, buffer);
	return fi_fetch_atomic(side->ep, buffer, count, NULL, buffer, NULL, 0,
			       8, key, FI_UINT64, FI_SUM, buffer);
}

/* An operation's context is its buffer, which is freed when it completes. */
static void post(struct side *side)
{
	unsigned int kind = choose(&script, 7);
	size_t size = some_size();
	uint64_t key = (choose(&script, 3) + 1) % 3;
	char *buffer = memset(malloc(size), 0xab, size);
	ssize_t status;

	if (kind == 0)
		status = fi_tsenddata(side->ep, buffer, size, NULL, 1, 0, key,
				      buffer);
	else if (kind <= 2)
		status = fi_trecv(side->ep, buffer, size, NULL, 0, key,
				  kind == 1 ? 0 : UINT64_MAX, buffer);
	else if (kind == 3)
		status = fi_write(side->ep, buffer, size, NULL, 0, 0, key,
				  buffer);
	else if (kind == 4)
		status = fi_writedata(side->ep, buffer, size, NULL, 1, 0, 0,
				      key, buffer);
	else if (kind == 5)
		status = fi_read(side->ep, buffer, size, NULL, 0, 0, key,
				 buffer);
	else
		status = post_atomic(side, buffer, size, key);
	if (status)
		free(buffer);
	else
		side->pending++;
}

static void poll_once(struct side *side)
{
	struct fi_cq_err_entry entry = {0};
	ssize_t count = fi_cq_read(side->cq, &entry, 1);

	if (count == -FI_EAVAIL)
		count = fi_cq_readerr(side->cq, &entry, 0);
	if (count == 1 && entry.op_context) {
		free(entry.op_context);
		side->pending--;
	}
}

static void poll_both(struct side *side)
{
	for (unsigned int i = 2 + choose(&script, 16); i--;)
		poll_once(&sides[i % 2]);
}

static void serve(struct side *side)
{
	now += 200 * WEFT_MS;
	side->client->serve(side->client, WEFT_CAUSE_CONTROL);
}

static void alter(struct packet *packet)
{
	unsigned int place = choose(&script, 11);
	uint64_t value = some_number();

	if (place == 0)
		((uint8_t *)&packet->header)[choose(&script, 8)] ^=
			choose(&script, 256);
	else if (place == 1)
		memcpy((char *)&packet->header + 4, &value, 4);
	else if (place <= 3)
		packet->header.word[place - 1] = value;
	else if (place <= 8)
		memcpy(packet->payload + 8 * (place - 4), &value, 8);
	else if (place == 9)
		packet->length = value % (WEFT_FRAME_MIN + 1);
	else
		take(&script, packet->payload,
		     packet->length = choose(&script, 256));
}

static void tamper(struct side *side)
{
	struct packets *inbox = pipe_inbox(side == &sides[1]);
	struct packet *packet = TAILQ_FIRST(inbox);
	unsigned int how = choose(&script, 8);

	if (packet && how == 0) {
		TAILQ_REMOVE(inbox, packet, link);
		free(packet);
	} else if (packet && how <= 2) {
		struct packet *copy =
			memcpy(malloc(sizeof(*copy)), packet, sizeof(*copy));

		if (how == 2)
			alter(copy);
		TAILQ_INSERT_TAIL(inbox, copy, link);
	} else if (packet) {
		alter(packet);
	}
}

static void invent(struct side *side)
{
	struct packet *packet = calloc(1, sizeof(*packet));
	unsigned int type = choose(&script, WEFT_FRAME_TYPES + 1);
	unsigned int flags = choose(&script, 256);

	packet->header =
		weft_frame(type, flags, choose(&script, 4), WRITABLE, 0);
	packet->length = choose(&script, 2) * WEFT_RANGE_FIXED;
	for (unsigned int i = choose(&script, 4); i--;)
		alter(packet);
	TAILQ_INSERT_HEAD(pipe_inbox(side == &sides[1]), packet, link);
}

static void add_region(struct side *side, int key)
{
	side->regions[key] = calloc(1, REGION);
	REQUIRE(!fi_mr_reg(side->domain, side->regions[key], REGION,
			   FI_REMOTE_READ |
				   (key == WRITABLE ? FI_REMOTE_WRITE : 0),
			   0, key, 0, &side->mrs[key], NULL));
}

static void remove_region(struct side *side, int key)
{
	static const char blank[REGION];

	REQUIRE(!fi_close(&side->mrs[key]->fid));
	REQUIRE(key == WRITABLE || !memcmp(side->regions[key], blank, REGION));
	free(side->regions[key]);
}

static void renew_region(struct side *side)
{
	remove_region(side, WRITABLE);
	add_region(side, WRITABLE);
}

static void open_provider(void)
{
	struct fi_provider *provider = fi_prov_ini();
	struct fi_info *hints = fi_allocinfo();

	setenv("FI_WEFT_TRANSPORT", "pipe", 1);
	setenv("FI_WEFT_TIMEOUT", "10ms", 1);
	setenv("FI_WEFT_UNEXPECTED_LIMIT", "0", 1);
	hints->caps = FI_TAGGED | FI_RMA | FI_ATOMIC | FI_DIRECTED_RECV;
	REQUIRE(!provider->getinfo(FI_VERSION(1, 17), NULL, NULL, 0, hints,
				   &info));
	info->fabric_attr->api_version = FI_VERSION(1, 17);
	REQUIRE(!provider->fabric(info->fabric_attr, &fabric, NULL));
	fabric->api_version = FI_VERSION(1, 17);
	fi_freeinfo(hints);
}

static void open_side(struct side *side)
{
	*side = (struct side){0};
	REQUIRE(!fi_domain(fabric, info, &side->domain, NULL));
	REQUIRE(!fi_av_open(side->domain, &(struct fi_av_attr){0}, &side->av,
			    NULL));
	REQUIRE(!fi_cq_open(side->domain,
			    &(struct fi_cq_attr){.format = FI_CQ_FORMAT_TAGGED},
			    &side->cq, NULL));
	REQUIRE(!fi_endpoint(side->domain, info, &side->ep, NULL));
	side->client = newest_client;
	REQUIRE(!fi_ep_bind(side->ep, &side->av->fid, 0));
	REQUIRE(!fi_ep_bind(side->ep, &side->cq->fid, FI_TRANSMIT | FI_RECV));
	REQUIRE(!fi_enable(side->ep));
	add_region(side, READ_ONLY);
	add_region(side, WRITABLE);
}

static void introduce(const struct side *side, const struct side *to)
{
	char name[64];

	REQUIRE(!fi_getname(&side->ep->fid, name, &(size_t){sizeof(name)}));
	REQUIRE(fi_av_insert(to->av, name, 1, NULL, 0, NULL) == 1);
}

static void close_side(struct side *side)
{
	for (int i = 0; i < 4 * STEPS_MAX && (i < 2 || side->pending); i++) {
		serve(side);
		poll_once(side);
	}
	REQUIRE(!side->pending);
	REQUIRE(!fi_close(&side->ep->fid));
	remove_region(side, READ_ONLY);
	remove_region(side, WRITABLE);
	REQUIRE(!fi_close(&side->cq->fid) && !fi_close(&side->av->fid) &&
		!fi_close(&side->domain->fid));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static void (*const steps[])(struct side * side) = {
		post,	   post,      post,	 post,
		post,	   poll_both, poll_both, poll_both,
		poll_once, poll_once, poll_once, tamper,
		tamper,	   invent,    serve,	 renew_region};

	script = (struct input){data, size};
	pipe_reset(&script);
	if (!fabric)
		open_provider();
	open_side(&sides[0]);
	open_side(&sides[1]);
	introduce(&sides[0], &sides[1]);
	introduce(&sides[1], &sides[0]);
	for (int i = 0; i < STEPS_MAX && script.size; i++) {
		unsigned int pick = choose(&script, 2 * weft_count(steps));

		steps[pick / 2](&sides[pick % 2]);
	}
	pipe_break();
	close_side(&sides[0]);
	close_side(&sides[1]);
	return 0;
}
