/* The command line and the report of every test program. */
#include <err.h>
#include <errno.h>
#include <fnmatch.h>
#include <getopt.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "internal.h"

enum {
	EXIT_USAGE = 2,
	REPEATS_MAX = 64
};

struct test_options test_options = {
	.provider = "weft", .device = &device_host, .timeout = 60, .seed = 1};

static struct test_case *cases;
static bool tap;
static bool listing;
static char *excluded[REPEATS_MAX];
static int excluded_count;
static struct variable {
	int rank;
	char *text;
} variables[REPEATS_MAX];
static int variable_count;

static const char help[] =
	"Runs the cases that match a PATTERN (rma, 'tagged.peek*'), or all.\n"
	"Under mpirun, on one host, the job's ranks are the processes.\n\n"
	"  --transport NAME      test this Weft transport, and check that it\n"
	"                        carried the traffic\n"
	"  --provider NAME       test another provider than weft\n"
	"  --memory KIND         put buffers in " DEVICE_NAMES " memory\n"
	"  --expect-native LIST  which of write,read,atomic must go native\n"
	"  --progress MODE       ask for auto or manual progress\n"
	"  --threading LEVEL     ask for safe or domain threading\n"
	"  --exclude PATTERN     leave cases out; may be repeated\n"
	"  --setenv R:NAME=TEXT  set a variable in process R alone\n"
	"  --timeout SECONDS     the limit for each case (60)\n"
	"  --seed NUMBER         for the random cases (1)\n"
	"  --list                print the names of the cases\n"
	"  --tap                 report in the Test Anything Protocol\n";

void test_register(struct test_case *test)
{
	struct test_case **end = &cases;

	while (*end)
		end = &(*end)->next;
	*end = test;
}

static unsigned int parse_number(const char *option, unsigned int least)
{
	char *end;
	unsigned long value = strtoul(optarg, &end, 10);

	if (end == optarg || *end || value < least || value > INT_MAX)
		errx(EXIT_USAGE, "--%s takes a whole number from %u, not '%s'",
		     option, least, optarg);
	return value;
}

static bool parse_either(const char *option, const char *yes, const char *no)
{
	if (strcasecmp(optarg, yes) != 0 && strcasecmp(optarg, no) != 0)
		errx(EXIT_USAGE, "--%s takes %s or %s, not '%s'", option, yes,
		     no, optarg);
	return strcasecmp(optarg, yes) == 0;
}

static void parse_native(void)
{
	for (char *word = strtok(optarg, ", "); word;
	     word = strtok(NULL, ", ")) {
		int kind = 0;

		while (strcasecmp(word, stats_kind_names[kind]) != 0)
			if (++kind == STATS_KINDS)
				errx(EXIT_USAGE,
				     "--expect-native takes write, read and "
				     "atomic, not '%s'",
				     word);
		test_options.native |= 1U << kind;
	}
}

static void parse_memory(void)
{
	test_options.device = device_find(optarg);
	if (!test_options.device)
		errx(EXIT_USAGE, "--memory takes " DEVICE_NAMES ", not '%s'",
		     optarg);
}

static void parse_variable(void)
{
	char *end;
	long rank = strtol(optarg, &end, 10);

	if (end == optarg || *end != ':' || !strchr(end, '=') || rank < 0 ||
	    rank >= JOB_MAX)
		errx(EXIT_USAGE, "--setenv takes PROCESS:NAME=TEXT, not '%s'",
		     optarg);
	if (variable_count == REPEATS_MAX)
		errx(EXIT_USAGE, "more than %d --setenv", REPEATS_MAX);
	variables[variable_count++] = (struct variable){(int)rank, end + 1};
}

void test_set_variables(void)
{
	for (int i = 0; i < variable_count; i++)
		if (variables[i].rank == job_rank)
			putenv(variables[i].text);
}

static void apply_option(int letter)
{
	switch (letter) {
	case 't':
		test_options.transport = optarg;
		break;
	case 'p':
		test_options.provider = optarg;
		break;
	case 'm':
		parse_memory();
		break;
	case 'n':
		parse_native();
		break;
	case 'P':
		test_options.progress =
			parse_either("progress", "auto", "manual")
				? FI_PROGRESS_AUTO
				: FI_PROGRESS_MANUAL;
		break;
	case 'H':
		test_options.threading =
			parse_either("threading", "safe", "domain")
				? FI_THREAD_SAFE
				: FI_THREAD_DOMAIN;
		break;
	case 'x':
		if (excluded_count == REPEATS_MAX)
			errx(EXIT_USAGE, "more than %d --exclude", REPEATS_MAX);
		excluded[excluded_count++] = optarg;
		break;
	case 'e':
		parse_variable();
		break;
	case 'T':
		test_options.timeout = parse_number("timeout", 1);
		break;
	case 's':
		test_options.seed = parse_number("seed", 0);
		break;
	case 'l':
		listing = true;
		break;
	case 'a':
		tap = true;
		break;
	case 'h':
		printf("Usage: %s [OPTION]... [PATTERN]...\n%s",
		       program_invocation_short_name, help);
		exit(EXIT_SUCCESS);
	default:
		errx(EXIT_USAGE, "--help lists the options");
	}
}

static void parse_options(int argc, char **argv)
{
	static const struct option known[] = {
		{"transport", required_argument, NULL, 't'},
		{"provider", required_argument, NULL, 'p'},
		{"memory", required_argument, NULL, 'm'},
		{"expect-native", required_argument, NULL, 'n'},
		{"progress", required_argument, NULL, 'P'},
		{"threading", required_argument, NULL, 'H'},
		{"exclude", required_argument, NULL, 'x'},
		{"setenv", required_argument, NULL, 'e'},
		{"timeout", required_argument, NULL, 'T'},
		{"seed", required_argument, NULL, 's'},
		{"list", no_argument, NULL, 'l'},
		{"tap", no_argument, NULL, 'a'},
		{"help", no_argument, NULL, 'h'},
		{0},
	};
	int letter;

	while ((letter = getopt_long(argc, argv, "t:p:x:lh", known, NULL)) >= 0)
		apply_option(letter);
	test_options.weft = strcasecmp(test_options.provider, "weft") == 0;
	if (!test_options.weft &&
	    (test_options.transport || test_options.native))
		errx(EXIT_USAGE,
		     "--transport and --expect-native apply to "
		     "weft, not to %s",
		     test_options.provider);
}

static void set_environment(void)
{
	setenv("FI_PROVIDER", test_options.provider, 1);
	setenv("FI_WEFT_STATS", "1", 1);
	setenv("FI_WEFT_IFACE", "lo", 0);
	if (test_options.transport)
		setenv("FI_WEFT_TRANSPORT", test_options.transport, 1);
}

/* A pattern names cases, or their group. */
static bool matches(const struct test_case *test, char **patterns, int count)
{
	size_t group = strcspn(test->name, ".");

	for (int i = 0; i < count; i++)
		if (!fnmatch(patterns[i], test->name, FNM_CASEFOLD) ||
		    (strlen(patterns[i]) == group &&
		     !strncasecmp(patterns[i], test->name, group)))
			return true;
	return false;
}

static void check_patterns(char **patterns, int count)
{
	for (int i = 0; i < count; i++) {
		const struct test_case *test = cases;

		while (test && !matches(test, &patterns[i], 1))
			test = test->next;
		if (!test)
			errx(EXIT_USAGE,
			     "no case matches '%s'; --list names them",
			     patterns[i]);
	}
}

static void select_cases(char **patterns, int count)
{
	check_patterns(patterns, count);
	check_patterns(excluded, excluded_count);
	for (struct test_case **link = &cases; *link;) {
		if ((!count || matches(*link, patterns, count)) &&
		    !matches(*link, excluded, excluded_count))
			link = &(*link)->next;
		else
			*link = (*link)->next;
	}
}

static void report(int number, const char *name, enum verdict verdict,
		   const char *reason)
{
	static const char *const words[] = {"ok  ", "skip", "FAIL"};

	if (!tap)
		printf("%s %s%s%s\n", words[verdict], name, *reason ? ": " : "",
		       reason);
	else if (verdict == VERDICT_FAIL)
		printf("not ok %d - %s\n", number, name);
	else
		printf("ok %d - %s%s%s\n", number, name,
		       *reason ? " # SKIP " : "", reason);
	fflush(stdout);
	/* Of a failed TAP test, Meson shows only standard error. */
	if (tap && verdict == VERDICT_FAIL)
		fprintf(stderr, "%s: %s\n", name, reason);
}

static enum verdict run_case(const struct test_case *test, int number,
			     bool launched)
{
	if (test->weft_only && !test_options.weft) {
		if (job_rank == 0)
			report(number, test->name, VERDICT_SKIP,
			       "only Weft promises this");
		return VERDICT_SKIP;
	}
	(launched ? launched_run : forked_run)(test);
	if (job_rank != 0)
		return VERDICT_PASS;
	if (test_options.weft && board->traffic && !board->operations)
		board_conclude(VERDICT_FAIL, "the statistics show no traffic");
	report(number, test->name, board->verdict, board->reason);
	return board->verdict;
}

int main(int argc, char **argv)
{
	int totals[VERDICT_FAIL + 1] = {0};
	int number = 0;

	parse_options(argc, argv);
	select_cases(argv + optind, argc - optind);
	if (listing) {
		for (struct test_case *test = cases; test; test = test->next)
			puts(test->name);
		return EXIT_SUCCESS;
	}
	set_environment();
	bool launched = launched_join();

	for (struct test_case *test = cases; test; test = test->next)
		totals[run_case(test, ++number, launched)]++;
	if (job_rank != 0)
		return EXIT_SUCCESS;
	if (tap)
		printf("1..%d\n# ", number);
	printf("%d passed, %d failed, %d skipped\n", totals[VERDICT_PASS],
	       totals[VERDICT_FAIL], totals[VERDICT_SKIP]);
	fflush(stdout);
	return totals[VERDICT_FAIL] ? EXIT_FAILURE : EXIT_SUCCESS;
}
