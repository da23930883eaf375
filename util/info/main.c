/* weft-info(1): says which transports work here, and why the others do not. */
#include <getopt.h>
#include <stdio.h>

#include "check.h"
#include "fields.h"
#include "pair.h"
#include "print.h"

static const char usage[] =
	"Usage: weft-info [--json] [TRANSPORT]...\n"
	"       weft-info --check [--timeout SECONDS] [--json] [TRANSPORT]...\n"
	"Show whether Weft's transports are usable here, their limits, and\n"
	"what they do natively. Fails if Weft's settings are wrong or a named\n"
	"transport is not usable.\n"
	"With --check, also test and time each NIC and GPU between two\n"
	"processes of this host, and fail if any path does.\n";

struct options {
	bool json, check;
	unsigned int timeout;
};

static struct options parse_options(int argc, char **argv)
{
	static const struct option known[] = {
		{"check", no_argument, NULL, 'c'},
		{"timeout", required_argument, NULL, 't'},
		{"json", no_argument, NULL, 'j'},
		{"help", no_argument, NULL, 'h'},
		{"version", no_argument, NULL, 'v'},
		{0},
	};
	struct options options = {.timeout = 60};
	int key;

	while ((key = getopt_long(argc, argv, "ct:jh", known, NULL)) != -1) {
		if (key == 'j') {
			options.json = true;
		} else if (key == 'c') {
			options.check = true;
		} else if (key == 't') {
			options.timeout =
				parse_number("timeout", optarg, 86400);
		} else {
			fputs(key == 'v' ? "weft-info " WEFT_VERSION "\n"
					 : usage,
			      key == '?' ? stderr : stdout);
			exit(key == '?' ? EXIT_USAGE : EXIT_SUCCESS);
		}
	}
	return options;
}

static bool show(char **transports)
{
	static struct survey survey;
	bool well;

	survey_begin(&survey, transports);
	survey_select(&survey);
	for (size_t i = 0; i < survey.count; i++)
		survey_examine(&survey, &survey.findings[i]);
	print_summary(&survey);
	print_transports(&survey);
	well = !*survey.problem;
	for (size_t i = 0; i < survey.count && survey.named; i++)
		well &= survey.findings[i].usable;
	return well;
}

int main(int argc, char **argv)
{
	struct options options = parse_options(argc, argv);
	bool well;

	fields_begin(options.json);
	well = options.check
		       ? check(argv + optind, options.timeout, options.json)
		       : show(argv + optind);
	fields_end();
	if (fflush(stdout) || ferror(stdout)) {
		perror("weft-info: cannot write");
		return EXIT_FAILURE;
	}
	return well ? EXIT_SUCCESS : EXIT_FAILURE;
}
