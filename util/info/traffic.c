#include "traffic.h"

#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <rdma/fi_rma.h>

#include "pair.h"

#define TIMED_SECONDS 0.1

enum {
	WINDOW = 4, /* transfers in a round, each with a slot of its own */
	ROUNDS_MAX = 10000,
	KEY = 1,
	SHORT = 8,
};

const char *const operation_names[] = {"message", "write", "read"};
const char *const buffer_names[] = {"registered", "unregistered"};

/* Process 0 sends, writes and reads, and keeps the results. */
struct rig {
	struct pair pair;
	struct fi_weft_ep_ops *ops;
	size_t length;	/* of a slot */
	char *pattern;	/* on the host, as long as all slots */
	char *areas[2]; /* of slots: registered, unregistered */
	struct fid_mr *mr;
	struct traffic *traffic;

	/* What is being tried. */
	enum operation operation;
	char *area;
	void *desc;
	size_t lengths[WINDOW];
};

static void note_step(struct rig *rig, const char *first, const char *second)
{
	if (meet_rank == 0)
		snprintf(rig->traffic->step, sizeof(rig->traffic->step),
			 "%s %s", first, second);
}

static void pass(struct rig *rig, int from, void *data, size_t length,
		 void *desc)
{
	struct pair *pair = &rig->pair;

	if (meet_rank == from)
		POST(pair,
		     fi_send(pair->ep, data, length, desc, pair->peer, NULL));
	else
		POST(pair,
		     fi_recv(pair->ep, data, length, desc, pair->peer, NULL));
}

static void post_rma(struct rig *rig, size_t offset, size_t length)
{
	struct pair *pair = &rig->pair;
	const struct iovec local = {rig->area + offset, length};
	const struct fi_rma_iov remote = {offset, length, KEY};
	const struct fi_msg_rma msg = {.msg_iov = &local,
				       .desc = &rig->desc,
				       .iov_count = 1,
				       .addr = pair->peer,
				       .rma_iov = &remote,
				       .rma_iov_count = 1};

	if (rig->operation == WRITE)
		POST(pair, fi_writemsg(pair->ep, &msg, FI_DELIVERY_COMPLETE));
	else
		POST(pair, fi_readmsg(pair->ep, &msg, 0));
}

static void transfer_round(struct rig *rig)
{
	if (meet_rank == 1 && rig->operation != MESSAGE)
		return;
	for (size_t i = 0; i < WINDOW; i++) {
		size_t offset = i * rig->length;

		if (rig->operation == MESSAGE)
			pass(rig, 0, rig->area + offset, rig->lengths[i],
			     rig->desc);
		else
			post_rma(rig, offset, rig->lengths[i]);
	}
	for (size_t i = 0; i < WINDOW; i++)
		pair_wait(&rig->pair);
}

static void bounce(struct rig *rig)
{
	for (int from = 0; from < 2; from++) {
		pass(rig, from, rig->area, SHORT, rig->desc);
		pair_wait(&rig->pair);
	}
}

static void upload(struct rig *rig)
{
	if (rig->pair.device->copy(rig->area, rig->pattern,
				   WINDOW * rig->length))
		errx(EXIT_FAILURE, "cannot fill %s memory",
		     rig->pair.device->name);
}

/* Gives the source bytes that no earlier transfer had, and clears the sink.
 * `pattern` is left as the sink should become. */
static void prepare(struct rig *rig, bool is_source)
{
	static uint64_t word;
	size_t size = WINDOW * rig->length;

	if (!is_source) {
		memset(rig->pattern, 0, size);
		upload(rig);
	}
	for (size_t at = 0; at < size; at += sizeof(word)) {
		word += 0x9e3779b97f4a7c15;
		memcpy(rig->pattern + at, &word, sizeof(word));
	}
	if (is_source)
		upload(rig);
	for (size_t i = 0; i < WINDOW; i++)
		memset(rig->pattern + i * rig->length + rig->lengths[i], 0,
		       rig->length - rig->lengths[i]);
}

/* Returns the seconds that a round took, once the data has proved right. */
static double run(struct rig *rig, void (*round)(struct rig *), size_t rounds)
{
	bool is_source = meet_rank == (rig->operation == READ);
	double start, duration;

	prepare(rig, is_source);
	pair_barrier(&rig->pair);
	start = seconds();
	for (size_t i = 0; i < rounds; i++)
		round(rig);
	pair_barrier(&rig->pair);
	duration = seconds() - start;
	if (!is_source)
		pair_compare(&rig->pair, rig->area, rig->pattern,
			     WINDOW * rig->length);
	return duration / (double)rounds;
}

/* Warms up, and agrees on how many rounds are to be timed. */
static size_t count_rounds(struct rig *rig, void (*round)(struct rig *))
{
	double fitting = TIMED_SECONDS / run(rig, round, 1);
	size_t rounds = fitting < ROUNDS_MAX ? (size_t)fitting + 1 : ROUNDS_MAX;

	pass(rig, 0, &rounds, sizeof(rounds), NULL);
	pair_wait(&rig->pair);
	if (rounds > ROUNDS_MAX)
		errx(EXIT_FAILURE, "a short message arrived with wrong bytes");
	return rounds;
}

static uint64_t direct_bytes(struct rig *rig)
{
	struct fi_weft_stats stats = {.size = sizeof(stats)};

	CHECK(rig->ops->stats(rig->pair.ep, 0, &stats));
	return stats.zero_copy_bytes + stats.native_writes.bytes +
	       stats.native_reads.bytes;
}

static void choose(struct rig *rig, enum operation operation, bool registered)
{
	/* RMA's target always is. */
	registered |= meet_rank == 1 && operation != MESSAGE;
	rig->operation = operation;
	rig->area = rig->areas[!registered];
	rig->desc = registered ? fi_mr_desc(rig->mr) : NULL;
}

static struct measurement measure(struct rig *rig)
{
	/* One for each of Weft's protocols. */
	const size_t mixed[WINDOW] = {1, 8191, 65537, rig->length - 1};
	double bytes = (double)(WINDOW * rig->length), duration;
	uint64_t before;
	size_t rounds;

	memcpy(rig->lengths, mixed, sizeof(mixed));
	run(rig, transfer_round, 1);
	for (size_t i = 0; i < WINDOW; i++)
		rig->lengths[i] = rig->length;
	rounds = count_rounds(rig, transfer_round);
	before = direct_bytes(rig);
	duration = run(rig, transfer_round, rounds);
	return (struct measurement){
		.rate = bytes / duration / 1e9,
		.direct = (double)(direct_bytes(rig) - before) / bytes /
			  (double)rounds,
	};
}

static double measure_latency(struct rig *rig)
{
	const size_t lengths[WINDOW] = {SHORT};

	choose(rig, MESSAGE, true);
	memcpy(rig->lengths, lengths, sizeof(lengths));
	return run(rig, bounce, count_rounds(rig, bounce)) / 2 * 1e6;
}

static void open_rig(struct rig *rig, const struct device *device)
{
	struct pair *pair = &rig->pair;
	struct iovec iov = {.iov_len = WINDOW * rig->length};
	struct fi_mr_attr attr = {
		.mr_iov = &iov,
		.iov_count = 1,
		.access = FI_SEND | FI_RECV | FI_READ | FI_WRITE |
			  FI_REMOTE_READ | FI_REMOTE_WRITE,
		.requested_key = KEY,
		.iface = device == &device_cuda ? FI_HMEM_CUDA : FI_HMEM_SYSTEM,
	};
	const char *transport;

	note_step(rig, "opening", "endpoints");
	pair_open(pair, device, FI_RMA);
	CHECK(fi_open_ops(&pair->ep->fid, FI_WEFT_EP_OPS, 0, (void **)&rig->ops,
			  NULL));
	note_step(rig, "connecting", "them");
	pair_barrier(pair);
	CHECK(rig->ops->route(pair->ep, pair->peer, &transport));
	snprintf(rig->traffic->transport, sizeof(rig->traffic->transport), "%s",
		 transport);

	note_step(rig, "registering", "memory");
	rig->pattern = allocate(iov.iov_len);
	rig->areas[0] = pair_upload(pair, rig->pattern, iov.iov_len);
	rig->areas[1] = pair_upload(pair, rig->pattern, iov.iov_len);
	iov.iov_base = rig->areas[0];
	CHECK(fi_mr_regattr(pair->domain, &attr, 0, &rig->mr));
}

void traffic_run(const struct device *device, size_t length,
		 struct traffic *traffic)
{
	struct rig rig = {.length = length, .traffic = traffic};
	struct traffic unused, *results = meet_rank ? &unused : traffic;

	open_rig(&rig, device);
	note_step(&rig, "short", "messages");
	results->latency = measure_latency(&rig);
	for (int buffer = 0; buffer < 2; buffer++) {
		for (int operation = 0; operation < OPERATIONS; operation++) {
			note_step(&rig, buffer_names[buffer],
				  operation_names[operation]);
			choose(&rig, operation, !buffer);
			results->measurements[buffer][operation] =
				measure(&rig);
		}
	}
	note_step(&rig, "closing", "endpoints");
	CHECK(fi_close(&rig.mr->fid));
	pair_close(&rig.pair);
	device->free(rig.areas[0]);
	device->free(rig.areas[1]);
	free(rig.pattern);
}
