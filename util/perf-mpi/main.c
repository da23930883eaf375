/*
 * weft-perf-mpi(1): times MPI calls, to compare Weft with an MPI library's own
 * transports.  It stands alone, so that any library's mpicc builds it.  With
 * -DWITH_LIBFABRIC and -lfabric it times Weft's collectives too.
 */
#include <getopt.h>
#include <mpi.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "placement.h"
#ifdef WITH_LIBFABRIC
#include "fabric.h"
#endif

#define USAGE                                                                  \
	"Usage: weft-perf-mpi [-s SIZES] [-n SAMPLES] [-i ITERATIONS] [-p] "   \
	"[--rewrite] [TEST]...\n"                                              \
	"Tests: latency, bandwidth, alltoall, allreduce, barrier, fetch-add\n" \
	"SIZES is a list such as 8,1k or a doubling range such as 1-64M.\n"    \
	"-p gives a row for each placement of ranks 0 and 1, on one host.\n"   \
	"--rewrite makes latency and bandwidth write every byte before a "     \
	"send."

enum {
	SIZES_MAX = 256,
	SAMPLES_MAX = 1000,
	PAGE = 4096,
	SIZE_LIMIT = 1 << 30
};

static const double sample_seconds = 0.01;

struct test {
	const char *name;
	void (*loop)(int size, long iterations);
	/* Whether this rank's sink holds what the loop should leave there. */
	int (*is_right)(int size, long iterations);
	const char *unit;
	double scale; /* from seconds an iteration; 0 for bandwidth */
};

static int rank, ranks;
static unsigned char *source, *sink;
static MPI_Win window;
static uint64_t fetched_before;

static long sizes[SIZES_MAX] = {8, 1 << 10, 1 << 20};
static int size_count = 3;
static long samples = 9, fixed_iterations;
static int by_placement, rewriting;
static size_t stamp; /* counts samples, so that each rewrites other bytes */

/* Every rank comes here together. */
__attribute__((format(printf, 2, 3))) static _Noreturn void
finish(int status, const char *format, ...)
{
	FILE *stream = status ? stderr : stdout;
	va_list arguments;

	va_start(arguments, format);
	if (rank == 0) {
		fputs(status ? "weft-perf-mpi: " : "", stream);
		vfprintf(stream, format, arguments);
		fputc('\n', stream);
	}
	va_end(arguments);
	MPI_Finalize();
	exit(status);
}

static int everywhere(int holds)
{
	MPI_Allreduce(MPI_IN_PLACE, &holds, 1, MPI_INT, MPI_LAND,
		      MPI_COMM_WORLD);
	return holds;
}

static unsigned char pattern(int owner, size_t offset)
{
	return (unsigned char)(1 + (offset + 7 * (size_t)owner) % 251);
}

static int has_pattern(const unsigned char *data, int size, int owner,
		       size_t offset)
{
	for (int i = 0; i < size; i++)
		if (data[i] != pattern(owner, offset + i))
			return 0;
	return 1;
}

/* One value to a page is nearly as fast as one memset(), and still shows data
 * that is stale or out of place. */
static void rewrite(int size)
{
	for (int at = 0; at < size; at += PAGE)
		memset(source + at, pattern(rank, stamp + at / PAGE),
		       size - at < PAGE ? size - at : PAGE);
}

static int has_message(int size)
{
	if (!rewriting)
		return has_pattern(sink, size, !rank, 0);
	for (int i = 0; i < size; i++)
		if (sink[i] != pattern(!rank, stamp + i / PAGE))
			return 0;
	return 1;
}

static void give(int size)
{
	if (rewriting)
		rewrite(size);
	MPI_Send(source, size, MPI_BYTE, !rank, 0, MPI_COMM_WORLD);
}

static void take(int size)
{
	MPI_Recv(sink, size, MPI_BYTE, !rank, 0, MPI_COMM_WORLD,
		 MPI_STATUS_IGNORE);
}

static void ping_pong(int size, long iterations)
{
	while (rank < 2 && iterations--) {
		(rank ? take : give)(size);
		(rank ? give : take)(size);
	}
}

static int ping_pong_is_right(int size, long iterations)
{
	return rank >= 2 || has_message(size);
}

static void stream(int size, long iterations)
{
	if (rank >= 2)
		return;
	while (iterations--)
		(rank ? take : give)(size);
	(rank ? give : take)(0);
}

static int stream_is_right(int size, long iterations)
{
	return rank != 1 || has_message(size);
}

static void all_to_all(int size, long iterations)
{
	while (iterations--)
		MPI_Alltoall(source, size, MPI_BYTE, sink, size, MPI_BYTE,
			     MPI_COMM_WORLD);
}

static int all_to_all_is_right(int size, long iterations)
{
	for (int from = 0; from < ranks; from++)
		if (!has_pattern(sink + (size_t)from * size, size, from,
				 (size_t)rank * size))
			return 0;
	return 1;
}

static void all_reduce(int size, long iterations)
{
	while (iterations--)
		MPI_Allreduce(source, sink, size, MPI_BYTE, MPI_BXOR,
			      MPI_COMM_WORLD);
}

static int all_reduce_is_right(int size, long iterations)
{
	for (int i = 0; i < size; i++) {
		unsigned char rest = sink[i];

		for (int from = 0; from < ranks; from++)
			rest ^= pattern(from, i);
		if (rest)
			return 0;
	}
	return 1;
}

static void barrier(int size, long iterations)
{
	while (iterations--)
		MPI_Barrier(MPI_COMM_WORLD);
}

static int moves_no_data(int size, long iterations)
{
	return 1;
}

#ifdef WITH_LIBFABRIC
static void fabric_all_reduce(int size, long iterations)
{
	while (iterations--)
		fabric_xor(source, sink, size);
}

static void fabric_barriers(int size, long iterations)
{
	while (iterations--)
		fabric_barrier();
}
#endif

static void fetch_add(int size, long iterations)
{
	const uint64_t one = 1;

	while (rank == 0 && iterations--) {
		MPI_Fetch_and_op(&one, sink, MPI_UINT64_T, 1, 0, MPI_SUM,
				 window);
		MPI_Win_flush(1, window);
	}
}

static int fetch_add_is_right(int size, long iterations)
{
	uint64_t last;

	memcpy(&last, sink, sizeof(last));
	fetched_before += iterations;
	return rank != 0 || last == fetched_before - 1;
}

static const struct test tests[] = {
	{"latency", ping_pong, ping_pong_is_right, "ns", 0.5e9},
	{"bandwidth", stream, stream_is_right, "GB/s", 0},
	{"alltoall", all_to_all, all_to_all_is_right, "ns", 1e9},
	{"allreduce", all_reduce, all_reduce_is_right, "ns", 1e9},
	{"barrier", barrier, moves_no_data, "ns", 1e9},
#ifdef WITH_LIBFABRIC
	{"fi-allreduce", fabric_all_reduce, all_reduce_is_right, "ns", 1e9},
	{"fi-barrier", fabric_barriers, moves_no_data, "ns", 1e9},
#endif
	{"fetch-add", fetch_add, fetch_add_is_right, "ns", 1e9},
	{0},
};

/* The slowest rank's seconds for one iteration. */
static double take_sample(const struct test *test, int size, long iterations)
{
	double seconds;

	memset(sink, 0, size * (size_t)(test->loop == all_to_all ? ranks : 1));
	stamp++;
	MPI_Barrier(MPI_COMM_WORLD);
	seconds = MPI_Wtime();
	test->loop(size, iterations);
	seconds = MPI_Wtime() - seconds;
	MPI_Allreduce(MPI_IN_PLACE, &seconds, 1, MPI_DOUBLE, MPI_MAX,
		      MPI_COMM_WORLD);
	if (!everywhere(test->is_right(size, iterations)))
		finish(1, "%s of %d bytes: wrong data", test->name, size);
	return seconds / (double)iterations;
}

static int compare_seconds(const void *a, const void *b)
{
	return (*(const double *)a > *(const double *)b) -
	       (*(const double *)a < *(const double *)b);
}

static void print_row(const struct test *test, int size, double *seconds,
		      long count, int placement)
{
	double median;

	if (rank != 0 || !count)
		return;
	qsort(seconds, count, sizeof(*seconds), compare_seconds);
	median = (seconds[(count - 1) / 2] + seconds[count / 2]) / 2;
	printf("%s,%d,%d,%ld,%.6g,%s", test->name, size, ranks, count,
	       test->scale ? median * test->scale : size / median / 1e9,
	       test->unit);
	if (by_placement)
		printf(",%s", placement_names[placement]);
	putchar('\n');
	fflush(stdout);
}

static void sample_and_print(const struct test *test, int size)
{
	static double seconds[PLACEMENTS][SAMPLES_MAX];
	long iterations = fixed_iterations ? fixed_iterations : 2;
	long counts[PLACEMENTS] = {0};

	take_sample(test, size, iterations);
	/* Early samples are slowed by connecting and by page faults. */
	for (int enough = 0; !fixed_iterations && enough < 3;) {
		if (take_sample(test, size, iterations) * (double)iterations >=
		    sample_seconds / 2)
			enough++;
		else
			iterations *= 2;
	}
	for (long i = 0; i < samples; i++) {
		double before = by_placement ? placement_probe(rank) : 0;
		double sample = take_sample(test, size, iterations);
		int place = by_placement ? placement_of(before,
							placement_probe(rank))
					 : 0;

		seconds[place][counts[place]++] = sample;
	}
	for (int place = 0; place < PLACEMENTS; place++)
		print_row(test, size, seconds[place], counts[place], place);
}

static void measure(const struct test *test, int size)
{
	size_t bytes = size * (size_t)(test->loop == all_to_all ? ranks : 1);

	source = malloc(bytes);
	sink = malloc(bytes);
	if (!everywhere(source && sink) || !source || !sink)
		finish(1, "cannot allocate %zu bytes", 2 * bytes);
	for (size_t i = 0; i < bytes; i++)
		source[i] = pattern(rank, i);
	sample_and_print(test, size);
	free(source);
	free(sink);
}

static void run(const struct test *test)
{
	uint64_t *word;

	if (test->loop != fetch_add) {
		for (int i = 0; i < size_count; i++)
			measure(test, (int)sizes[i]);
		return;
	}
	MPI_Win_allocate(sizeof(*word), 1, MPI_INFO_NULL, MPI_COMM_WORLD, &word,
			 &window);
	MPI_Win_lock_all(0, window);
	*word = fetched_before = 0;
	MPI_Win_sync(window);
	measure(test, sizeof(*word));
	MPI_Win_unlock_all(window);
	MPI_Win_free(&window);
}

/* Reads a number with an optional k, M or G, and moves `text` past it. */
static long scan_number(char **text, long most)
{
	static const char units[] = "kKmMgG";
	const char *whole = *text, *unit;
	long number = strtol(*text, text, 10);
	int shift = 0;

	*text += strspn(*text, " ");
	unit = **text ? strchr(units, **text) : NULL;
	if (unit)
		shift = 10 * (1 + (int)(unit - units) / 2);
	*text += !!unit;
	*text += strspn(*text, "iIbB ");
	if (number < 1 || number > most >> shift)
		finish(2, "'%s' is not a number from 1 to %ld", whole, most);
	return number << shift;
}

static long parse_number(char *text, long most)
{
	char *rest = text;
	long number = scan_number(&rest, most);

	if (*rest)
		finish(2, "'%s' is not a number", text);
	return number;
}

static void parse_sizes(char *text)
{
	char *rest = text;

	size_count = 0;
	do {
		long size = scan_number(&rest, SIZE_LIMIT), last = size;

		if (*rest == '-') {
			rest++;
			last = scan_number(&rest, SIZE_LIMIT);
		}
		if (last < size || (*rest && *rest != ','))
			finish(2, "'%s' is not a list of sizes", text);
		for (; size <= last; size *= 2) {
			if (size_count == SIZES_MAX)
				finish(2, "more than %d sizes", SIZES_MAX);
			sizes[size_count++] = size;
		}
	} while (*rest++);
}

static void parse_options(int argc, char **argv)
{
	static const struct option options[] = {
		{"sizes", required_argument, NULL, 's'},
		{"samples", required_argument, NULL, 'n'},
		{"iterations", required_argument, NULL, 'i'},
		{"placement", no_argument, NULL, 'p'},
		{"rewrite", no_argument, NULL, 'r'},
		{"help", no_argument, NULL, 'h'},
		{0},
	};
	int key;

	opterr = rank == 0;
	while ((key = getopt_long(argc, argv, "s:n:i:ph", options, NULL)) >=
	       0) {
		if (key == 's')
			parse_sizes(optarg);
		else if (key == 'n')
			samples = parse_number(optarg, SAMPLES_MAX);
		else if (key == 'i')
			fixed_iterations = parse_number(optarg, SIZE_LIMIT);
		else if (key == 'p')
			by_placement = 1;
		else if (key == 'r')
			rewriting = 1;
		else
			finish(key == 'h' ? 0 : 2, USAGE);
	}
}

static const struct test *find_test(const char *name)
{
	for (const struct test *test = tests; test->name; test++)
		if (!strcasecmp(name, test->name))
			return test;
	finish(2, "there is no test '%s'\n" USAGE, name);
}

int main(int argc, char **argv)
{
	MPI_Init(&argc, &argv);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	MPI_Comm_size(MPI_COMM_WORLD, &ranks);
	parse_options(argc, argv);
	for (int i = optind; i < argc; i++)
		find_test(argv[i]);
	if (ranks < 2)
		finish(2, "needs two ranks or more: start it with mpirun -n 2");
	if (rank == 0)
		printf("test,size,ranks,samples,median,unit%s\n",
		       by_placement ? ",placement" : "");
	if (by_placement)
		placement_open();
#ifdef WITH_LIBFABRIC
	fabric_open();
#endif
	for (int i = optind; i < argc; i++)
		run(find_test(argv[i]));
	for (const struct test *test = tests; optind == argc && test->name;)
		run(test++);
#ifdef WITH_LIBFABRIC
	fabric_close();
#endif
	if (by_placement)
		placement_close();
	MPI_Finalize();
	return 0;
}
