/* weft-info(1): says which transports work here, and why the others do not. */
#include <getopt.h>
#include <stdio.h>

#include "print.h"

enum {
	EXIT_USAGE = 2
};

static const char usage[] =
	"Usage: weft-info [--json] [TRANSPORT]...\n"
	"Show whether Weft's transports are usable here, their limits, and\n"
	"what they do natively. Fails if Weft's settings are wrong or a named\n"
	"transport is not usable.\n";

/* Returns whether JSON is wanted. */
static bool parse_options(int argc, char **argv)
{
	static const struct option options[] = {
		{"json", no_argument, NULL, 'j'},
		{"help", no_argument, NULL, 'h'},
		{"version", no_argument, NULL, 'v'},
		{0},
	};
	bool json = false;
	int key;

	while ((key = getopt_long(argc, argv, "jh", options, NULL)) == 'j')
		json = true;
	if (key == -1)
		return json;
	fputs(key == 'v' ? "weft-info " WEFT_VERSION "\n" : usage,
	      key == '?' ? stderr : stdout);
	exit(key == '?' ? EXIT_USAGE : EXIT_SUCCESS);
}

int main(int argc, char **argv)
{
	static struct survey survey;
	bool json = parse_options(argc, argv);
	bool named = optind < argc, well;

	survey_begin(&survey);
	for (int i = optind; i < argc; i++)
		for (const char *name; (name = strsep(&argv[i], ",; "));)
			if (*name)
				survey_add(&survey, name);
	if (!survey.count)
		survey_add_all(&survey);
	print_survey(&survey, json);

	well = !*survey.problem;
	for (size_t i = 0; i < survey.count && named; i++)
		well &= survey.findings[i].usable;
	if (fflush(stdout)) {
		perror("weft-info: cannot write");
		return EXIT_FAILURE;
	}
	return well ? EXIT_SUCCESS : EXIT_FAILURE;
}
