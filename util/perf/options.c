#include "options.h"

#include <ctype.h>
#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "guard.h"
#include "link.h"
#include "tests.h"

struct options options;

static const char usage[] =
	"Usage: weft-perf [OPTION]... [TEST]...\n"
	"Measure libfabric providers between two pinned processes.\n"
	"\n"
	"  -p, --provider LIST    providers; ratios are to the last (weft)\n"
	"  -c, --compare          add the bare loops; -p defaults to weft,shm\n"
	"  -s, --sizes LIST       such as 8,1k or 1-64M (each test's own)\n"
	"      --csv, --json      print that instead of a table\n"
	"  -n, --samples N        samples wanted of one placement (15)\n"
	"      --sample-time TIME length of a sample (10ms)\n"
	"  -i, --iterations N     operations in a sample, in place of a time\n"
	"      --placement NAME   sample on for core, cache or apart\n"
	"      --placement-limits TIME,TIME\n"
	"                         bare latencies between those (45ns,160ns)\n"
	"  -w, --window N         operations in a window (128, but 64 in\n"
	"                         window and both-ways)\n"
	"      --rewrite          write every byte of a message before its "
	"send\n"
	"      --rotation SIZE    memory that rotating goes through\n"
	"      --posted N         receives ahead in the posted test (1000)\n"
	"      --peers N          idle peers in the peers test (255)\n"
	"      --peer-transport NAME\n"
	"                         the only Weft transport of those peers\n"
	"      --threads N        threads in the threads test (2)\n"
	"      --memory KIND      ordinary, or weft for Weft's allocator\n"
	"      --passive          one-sided targets sleep instead of polling\n"
	"      --busy TIME|never  the target of one-sided tests and of send\n"
	"                         computes, and polls once every TIME\n"
	"      --threading MODEL  domain, completion, endpoint, fid or safe\n"
	"                         (domain), for all tests but threads\n"
	"      --cpus LIST        the first process's CPU, the second's, ...\n"
	"      --listen ADDRESS   serve one client, on HOST[:PORT]\n"
	"      --connect ADDRESS  be the client of that server\n"
	"      --timeout TIME     give up on a step after this long (30s)\n"
	"  -h, --help, --version\n"
	"\n"
	"Tests (* by default; 'all' for all):\n";

static const struct option long_options[] = {
	{"provider", required_argument, NULL, 'p'},
	{"compare", no_argument, NULL, 'c'},
	{"sizes", required_argument, NULL, 's'},
	{"csv", no_argument, NULL, 'V'},
	{"json", no_argument, NULL, 'J'},
	{"samples", required_argument, NULL, 'n'},
	{"sample-time", required_argument, NULL, 'S'},
	{"iterations", required_argument, NULL, 'i'},
	{"placement", required_argument, NULL, 'P'},
	{"placement-limits", required_argument, NULL, 'B'},
	{"window", required_argument, NULL, 'w'},
	{"rotation", required_argument, NULL, 'R'},
	{"posted", required_argument, NULL, 'O'},
	{"peers", required_argument, NULL, 'E'},
	{"peer-transport", required_argument, NULL, 'X'},
	{"threads", required_argument, NULL, 'T'},
	{"memory", required_argument, NULL, 'M'},
	{"passive", no_argument, NULL, 'A'},
	{"rewrite", no_argument, NULL, 'D'},
	{"busy", required_argument, NULL, 'Y'},
	{"threading", required_argument, NULL, 'G'},
	{"cpus", required_argument, NULL, 'U'},
	{"listen", required_argument, NULL, 'L'},
	{"connect", required_argument, NULL, 'C'},
	{"timeout", required_argument, NULL, 'W'},
	{"help", no_argument, NULL, 'h'},
	{"version", no_argument, NULL, 'v'},
	{0},
};

static _Noreturn void print_help(void)
{
	fputs(usage, stdout);
	for (const struct test *test = tests; test->name; test++)
		printf("%c %-14s %s\n", test->by_default ? '*' : ' ',
		       test->name, test->summary);
	exit(EXIT_SUCCESS);
}

static void set_placement_limits(const char *text)
{
	const char *option = "--placement-limits";
	double *limits = options.placement_limits;
	struct words words;

	parse_words(option, text, &words);
	for (size_t i = 0; i < 2 && words.count == 2; i++)
		limits[i] = parse_duration(option, words.word[i], 1);
	if (words.count != 2 || limits[0] >= limits[1])
		fail_usage("%s: '%s' is not two rising times", option, text);
}

/* libfabric's own names for the models are taken too. */
static void set_threading(const char *text)
{
	static const char prefix[] = "FI_THREAD_";
	static const char *const names[] = {"domain", "completion", "endpoint",
					    "fid",    "safe",	    NULL};
	static const enum fi_threading models[] = {
		FI_THREAD_DOMAIN, FI_THREAD_COMPLETION, FI_THREAD_ENDPOINT,
		FI_THREAD_FID, FI_THREAD_SAFE};

	if (!strncasecmp(text, prefix, strlen(prefix)))
		text += strlen(prefix);
	options.threading = models[parse_choice("--threading", text, names)];
}

/* The options that shape a test. */
static void set_test_option(int key, const char *text)
{
	static const char *const memories[] = {"ordinary", "weft", NULL};

	switch (key) {
	case 'w':
		options.window = parse_count("--window", text, 1, 65536);
		options.lone_window = options.window;
		break;
	case 'R':
		options.rotation = parse_size("--rotation", text);
		break;
	case 'O':
		options.posted = parse_count("--posted", text, 1, 1000000);
		break;
	case 'E':
		options.peers = parse_count("--peers", text, 1, 10000);
		break;
	case 'X':
		options.peer_transport = text;
		break;
	case 'T':
		options.threads =
			parse_count("--threads", text, 1, THREADS_MAX);
		break;
	case 'M':
		options.weft_memory = parse_choice("--memory", text, memories);
		break;
	case 'A':
		options.passive = true;
		break;
	case 'D':
		options.rewrite = true;
		break;
	case 'Y':
		options.busy_ns = parse_period("--busy", text, 1e6);
		break;
	case 'G':
		set_threading(text);
		break;
	default:
		fail_usage("see 'weft-perf --help'");
	}
}

static void set_option(int key, const char *text)
{
	static const char *const placements[] = {"core", "cache", "apart",
						 NULL};

	switch (key) {
	case 'p':
		parse_words("--provider", text, &options.providers);
		break;
	case 'c':
		options.compare = true;
		break;
	case 's':
		parse_sizes("--sizes", text, &options.sizes);
		break;
	case 'V':
		options.format = FORMAT_CSV;
		break;
	case 'J':
		options.format = FORMAT_JSON;
		break;
	case 'n':
		options.samples = parse_count("--samples", text, 1, 10000);
		break;
	case 'S':
		options.sample_ns = parse_duration("--sample-time", text, 1e6);
		break;
	case 'i':
		options.iterations =
			parse_count("--iterations", text, 1, 1000000000);
		break;
	case 'P':
		options.placement =
			parse_choice("--placement", text, placements);
		break;
	case 'B':
		set_placement_limits(text);
		break;
	case 'U':
		parse_cpus("--cpus", text, &options.cpus);
		break;
	case 'L':
		options.listen = text;
		break;
	case 'C':
		options.connect = text;
		break;
	case 'W':
		options.timeout_ns = parse_duration("--timeout", text, 1e9);
		break;
	case 'h':
		print_help();
	case 'v':
		puts("weft-perf " WEFT_VERSION);
		exit(EXIT_SUCCESS);
	default:
		set_test_option(key, text);
	}
}

static void add_test(size_t index)
{
	for (size_t i = 0; i < options.tests.count; i++)
		if (options.tests.value[i] == index)
			return;
	options.tests.value[options.tests.count++] = index;
}

static void add_tests(const char *text)
{
	const char *names[LIST_MAX] = {0};
	struct words words;
	size_t all;

	for (all = 0; tests[all].name; all++)
		names[all] = tests[all].name;
	names[all] = "all";
	parse_words("test", text, &words);
	for (size_t i = 0; i < words.count; i++) {
		size_t chosen = parse_choice("test", words.word[i], names);

		for (size_t index = 0; index < all; index++)
			if (chosen == index || chosen == all)
				add_test(index);
	}
}

static void complete_options(void)
{
	struct words *providers = &options.providers;

	if (!providers->count)
		parse_words("--provider", options.compare ? "weft,shm" : "weft",
			    providers);
	for (size_t i = 0; i < TEXT_MAX; i++)
		providers->text[i] =
			(char)tolower((unsigned char)providers->text[i]);
	if (providers->count > PROVIDERS_MAX)
		fail_usage("--provider: at most %d at once", PROVIDERS_MAX);
	if (options.listen && options.connect)
		fail_usage("--listen and --connect exclude each other");
	if (options.tests.count)
		return;
	for (size_t index = 0; tests[index].name; index++)
		if (tests[index].by_default)
			add_test(index);
}

/* An option that no chosen test takes would pass for having no effect. */
static void check_modes(void)
{
	bool rewrites = false, computes = false;

	for (size_t i = 0; i < options.tests.count; i++) {
		const struct test *test = &tests[options.tests.value[i]];

		rewrites |= test->flight != FLIGHT_NONE;
		computes |= test->target == TARGET_MAY_COMPUTE;
	}
	if (options.busy_ns > 0 && options.passive)
		fail_usage("--busy and --passive exclude each other");
	if (options.busy_ns > 0 && !computes)
		fail_usage("--busy applies to none of these tests; it is for "
			   "send, put, get, fetch-add, and their rates and "
			   "bandwidths");
	if (options.rewrite && !rewrites)
		fail_usage(
			"--rewrite applies to none of these tests; it is for "
			"latency, rate, bandwidth, window and both-ways");
}

void options_parse(int argc, char **argv)
{
	long cache = sysconf(_SC_LEVEL3_CACHE_SIZE);
	int key;

	options = (struct options){
		.samples = 15,
		.sample_ns = 10e6,
		.placement = PLACEMENT_MIXED,
		.placement_limits = {45, 160},
		.window = 128,
		.lone_window = 64,
		.rotation = MIN(MAX(4 * cache, 128L << 20), 1L << 30),
		.posted = 1000,
		.peers = 255,
		.threads = 2,
		.threading = FI_THREAD_DOMAIN,
		.timeout_ns = 30e9,
	};
	optind = 0;
	while ((key = getopt_long(argc, argv, "p:cs:n:i:w:h", long_options,
				  NULL)) != -1)
		set_option(key, optarg);
	for (int i = optind; i < argc; i++)
		add_tests(argv[i]);
	complete_options();
	check_modes();
}

/* The arguments travel as text, so that the server checks them as its own. */
struct command {
	char text[TEXT_MAX];
	size_t count;
};

static void pack_command(int argc, char **argv, struct command *command)
{
	size_t used = 0;

	for (int i = 0; i < argc; i++) {
		size_t size = strlen(argv[i]) + 1;

		if (size >= TEXT_MAX - used || i == LIST_MAX)
			fail_usage("the command line is too long");
		memcpy(command->text + used, argv[i], size);
		used += size;
	}
	command->count = argc;
}

static void follow_command(struct command *command)
{
	static char *argv[LIST_MAX + 1];
	struct numbers cpus = options.cpus;
	char *end = command->text + TEXT_MAX - 1;
	int argc = 0;

	*end = '\0';
	for (char *at = command->text;
	     at < end && (size_t)argc < MIN(command->count, LIST_MAX);
	     at += strlen(at) + 1)
		argv[argc++] = at;
	options_parse(argc, argv);
	if (cpus.count)
		options.cpus = cpus;
}

void options_share(int argc, char **argv)
{
	static const char version[32] = "weft-perf " WEFT_VERSION;
	static struct command command;
	char theirs[sizeof(version)];

	link_swap(version, theirs, sizeof(version));
	if (memcmp(version, theirs, sizeof(version)) != 0)
		fail("the other side is not %s", version);
	if (leader)
		pack_command(argc, argv, &command);
	link_share(&command, sizeof(command));
	if (!leader)
		follow_command(&command);
	/* Its default depends on the host. */
	link_share(&options.rotation, sizeof(options.rotation));
}
