/* Sends integers from device memory to device memory, and back.  The calls are
 * libfabric's ordinary ones: Weft recognises the pointers. */
#include <err.h>
#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>

#include "common/pair.h"

static const struct device *device = &device_cuda;
static size_t count = 1000000, iterations = 10;
static bool one_way;

static void parse_options(int argc, char **argv)
{
	static const struct option known[] = {
		{"memory", required_argument, NULL, 'm'},
		{"count", required_argument, NULL, 'c'},
		{"iterations", required_argument, NULL, 'i'},
		{"one-way", no_argument, NULL, 'o'},
		{"help", no_argument, NULL, 'h'},
		{0}};
	int letter;

	while ((letter = getopt_long(argc, argv, "h", known, NULL)) >= 0) {
		if (letter == 'm') {
			device = parse_device(optarg);
		} else if (letter == 'c') {
			count = parse_number("count", optarg, INT32_MAX);
		} else if (letter == 'i') {
			iterations =
				parse_number("iterations", optarg, 1000000);
		} else if (letter == 'o') {
			one_way = true;
		} else if (letter == 'h') {
			puts("Usage: [mpirun -n 2] device_pingpong "
			     "[OPTION]...\n"
			     "  --memory KIND   " DEVICE_NAMES " (cuda)\n"
			     "  --count N       integers (1000000)\n"
			     "  --iterations N  timed round trips (10)\n"
			     "  --one-way       time the outward journey "
			     "alone");
			exit(EXIT_SUCCESS);
		} else {
			errx(EXIT_USAGE, "--help lists the options");
		}
	}
	if (optind < argc)
		errx(EXIT_USAGE, "unexpected argument '%s'", argv[optind]);
}

/* Process 0 sends from `source` and receives in `sink`.  Process 1 echoes, if
 * there are two turns. */
static void travel(struct pair *pair, void *source, void *sink, size_t size,
		   int turns)
{
	for (int turn = 0; turn < turns; turn++) {
		if (turn == meet_rank)
			POST(pair, fi_send(pair->ep, meet_rank ? sink : source,
					   size, NULL, pair->peer, NULL));
		else
			POST(pair, fi_recv(pair->ep, sink, size, NULL,
					   pair->peer, NULL));
		pair_wait(pair);
	}
}

int main(int argc, char **argv)
{
	struct pair pair;

	parse_options(argc, argv);
	meet_start();
	pair_open(&pair, device, 0);

	size_t size = count * sizeof(int);
	int *numbers = allocate(size);
	void *sink = pair_upload(&pair, numbers, size);

	for (size_t i = 0; i < count; i++)
		numbers[i] = (int)i + 1;
	void *source = pair_upload(&pair, numbers, size);

	int turns = one_way ? 1 : 2;

	travel(&pair, source, sink, size, turns);
	double start = seconds();

	for (size_t i = 0; i < iterations; i++)
		travel(&pair, source, sink, size, turns);
	double each_way = (seconds() - start) / turns / (double)iterations;

	if (one_way)
		travel(&pair, source, sink, size, 2);
	pair_compare(&pair, sink, numbers, size);
	pair_close(&pair);
	if (meet_rank == 0)
		pair_report(&pair, size, each_way, iterations);
	device->free(source);
	device->free(sink);
	free(numbers);
	return meet_finish();
}
