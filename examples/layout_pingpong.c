/* Moves parts of a matrix to and fro, with a layout of its own on each side,
 * and checks every value and every gap.  common/matrix.c has the patterns. */
#include <err.h>
#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

#include "common/matrix.h"
#include "common/pair.h"

enum {
	KEY = 1,
	SOURCE_GAP = -1,
	SINK_GAP = -2
};

static const struct device *device = &device_host;
static const struct matrix_pairing *only;
static struct matrix_size size = {.length = 500, .count = 1};
static size_t iterations = 10;
static bool rma, one_way;

static struct pair pair;
static struct fi_weft_layout_ops *ops;

static const char help[] =
	"Usage: [mpirun -n 2] layout_pingpong [OPTION]...\n"
	"  --pairing NAME  vector, triangle, triangle-upper,\n"
	"                  triangle-contiguous or transpose (all)\n"
	"  --memory KIND   " DEVICE_NAMES " (host)\n"
	"  --length N      rows and columns of the matrix of doubles (500)\n"
	"  --block N       vector: doubles taken from each column (the "
	"length)\n"
	"  --stride N      vector: doubles in each column (twice the block)\n"
	"  --count N       matrices in a message (1)\n"
	"  --iterations N  timed round trips (10)\n"
	"  --one-way       time the outward journey alone\n"
	"  --rma           put and get, in place of send and receive";

static const struct matrix_pairing *parse_pairing(const char *name)
{
	for (only = matrix_pairings; only->name; only++) {
		if (strcasecmp(name, only->name) == 0)
			return only;
	}
	if (strcasecmp(name, "all") != 0)
		errx(EXIT_USAGE, "no pairing '%s'; --help lists them", name);
	return NULL;
}

static void apply_option(int letter)
{
	switch (letter) {
	case 'p':
		only = parse_pairing(optarg);
		break;
	case 'm':
		device = parse_device(optarg);
		break;
	case 'l':
		size.length = parse_number("length", optarg, MATRIX_LENGTH_MAX);
		break;
	case 'b':
		size.block = parse_number("block", optarg, 1 << 20);
		break;
	case 's':
		size.stride = parse_number("stride", optarg, 1 << 21);
		break;
	case 'c':
		size.count = parse_number("count", optarg, 1 << 20);
		break;
	case 'i':
		iterations = parse_number("iterations", optarg, 1000000);
		break;
	case 'o':
		one_way = true;
		break;
	case 'r':
		rma = true;
		break;
	case 'h':
		puts(help);
		exit(EXIT_SUCCESS);
	default:
		errx(EXIT_USAGE, "--help lists the options");
	}
}

static void parse_options(int argc, char **argv)
{
	static const struct option known[] = {
		{"pairing", required_argument, NULL, 'p'},
		{"memory", required_argument, NULL, 'm'},
		{"length", required_argument, NULL, 'l'},
		{"block", required_argument, NULL, 'b'},
		{"stride", required_argument, NULL, 's'},
		{"count", required_argument, NULL, 'c'},
		{"iterations", required_argument, NULL, 'i'},
		{"one-way", no_argument, NULL, 'o'},
		{"rma", no_argument, NULL, 'r'},
		{"help", no_argument, NULL, 'h'},
		{0}};
	int letter;

	while ((letter = getopt_long(argc, argv, "h", known, NULL)) >= 0)
		apply_option(letter);
	if (optind < argc)
		errx(EXIT_USAGE, "unexpected argument '%s'", argv[optind]);
	if (!size.block)
		size.block = size.length;
	if (!size.stride)
		size.stride = 2 * size.block;
	if (size.stride < size.block)
		errx(EXIT_USAGE, "--stride is less than the block of %zu",
		     size.block);
}

/* Process 0 sends from `source` and receives in `sink`.  Process 1 echoes, if
 * there are two turns. */
static void send_and_receive(struct fi_weft_layout *layout[2], void *source,
			     void *sink, int turns)
{
	for (int turn = 0; turn < turns; turn++) {
		struct fi_weft_msg msg = {
			.local = {turn || meet_rank ? sink : source,
				  layout[meet_rank], size.count},
			.addr = pair.peer};

		if (turn == meet_rank)
			POST(&pair, ops->send(pair.ep, &msg, 0));
		else
			POST(&pair, ops->recv(pair.ep, &msg, 0));
		pair_wait(&pair);
	}
}

/* The same journey, with process 0 giving both layouts. */
static void put_and_get(struct fi_weft_layout *layout[2], void *source,
			void *sink, int turns)
{
	struct fi_weft_msg_rma msg = {.local = {source, layout[0], size.count},
				      .addr = pair.peer,
				      .key = KEY,
				      .remote_layout = layout[1],
				      .remote_count = size.count};

	if (meet_rank == 0) {
		POST(&pair, ops->put(pair.ep, &msg, FI_DELIVERY_COMPLETE));
		pair_wait(&pair);
	}
	if (meet_rank == 0 && turns == 2) {
		msg.local.base = sink;
		POST(&pair, ops->get(pair.ep, &msg, 0));
		pair_wait(&pair);
	}
}

/* Returns the seconds for each way. */
static double exchange(struct fi_weft_layout *layout[2], void *source,
		       void *sink, size_t bytes)
{
	void (*travel)(struct fi_weft_layout **, void *, void *, int) =
		rma ? put_and_get : send_and_receive;
	int turns = one_way ? 1 : 2;
	struct fid_mr *mr;
	double start = 0;

	CHECK(fi_mr_reg(pair.domain, sink, bytes,
			FI_REMOTE_READ | FI_REMOTE_WRITE, 0, KEY, 0, &mr,
			NULL));
	pair_barrier(&pair);
	for (size_t i = 0; i <= iterations; i++) {
		travel(layout, source, sink, turns);
		if (i == 0)
			start = seconds();
	}
	double each_way = (seconds() - start) / turns / (double)iterations;

	if (one_way)
		travel(layout, source, sink, 2);
	pair_barrier(&pair);
	CHECK(fi_close(&mr->fid));
	return each_way;
}

static double exchange_and_check(struct fi_weft_layout *layout[2],
				 const struct matrix *mine)
{
	size_t bytes = mine->doubles * sizeof(double);
	double *values = allocate(bytes);
	void *source = NULL;

	for (size_t i = 0; i < mine->doubles; i++)
		values[i] = SINK_GAP;
	void *sink = pair_upload(&pair, values, bytes);

	if (meet_rank == 0) {
		matrix_number(mine, SOURCE_GAP, values);
		source = pair_upload(&pair, values, bytes);
	}
	double each_way = exchange(layout, source, sink, bytes);

	if (source)
		device->free(source);
	matrix_number(mine, SINK_GAP, values);
	pair_compare(&pair, sink, values, bytes);
	pair_barrier(&pair);
	device->free(sink);
	free(values);
	return each_way;
}

static void run(const struct matrix_pairing *pairing)
{
	static struct matrix matrix[2];
	struct fi_weft_layout_attr attr = {.size = sizeof(attr)};
	struct fi_weft_layout *layout[2];
	char why[FI_WEFT_REASON_SIZE];

	for (int rank = 0; rank < 2; rank++) {
		matrix_describe(&matrix[rank], pairing->part[rank], &size);
		if (ops->commit(&matrix[rank].pattern, &layout[rank], why))
			errx(EXIT_FAILURE, "%s", why);
	}
	CHECK(ops->query(layout[0], &attr));
	double each_way = exchange_and_check(layout, &matrix[meet_rank]);

	if (meet_rank == 0) {
		printf("%s: ", pairing->name);
		pair_report(&pair, attr.bytes * size.count, each_way,
			    iterations);
	}
	ops->release(layout[0]);
	ops->release(layout[1]);
}

int main(int argc, char **argv)
{
	parse_options(argc, argv);
	meet_start();
	pair_open(&pair, device, FI_RMA);
	CHECK(fi_open_ops(&pair.ep->fid, FI_WEFT_LAYOUT_OPS, 0, (void **)&ops,
			  NULL));
	for (const struct matrix_pairing *p = matrix_pairings; p->name; p++) {
		if (!only || p == only)
			run(p);
	}
	pair_close(&pair);
	return meet_finish();
}
