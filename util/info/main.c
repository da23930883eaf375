/* weft-info(1): says which transports work here, and why the others do not. */
#include <stdio.h>

#include "check.h"
#include "fields.h"
#include "hosts.h"
#include "options.h"
#include "print.h"
#include "transport/spelling.h"

enum {
	CHECK_TIMEOUT = 60
};

/* `misnamed` is empty, or why FI_WEFT_PROVIDER_NAME is ignored. */
static bool show(char **transports, const char *misnamed)
{
	static struct survey survey;
	bool well;

	survey_begin(&survey, transports);
	weft_spelling_check();
	survey_select(&survey);
	if (*misnamed && !*survey.problem)
		weft_explain(survey.problem, 0, "%s", misnamed);
	for (size_t i = 0; i < survey.count; i++)
		survey_examine(&survey, &survey.findings[i]);
	print_summary(&survey);
	print_transports(&survey);
	well = !*survey.problem;
	for (size_t i = 0; i < survey.count && survey.named; i++)
		well &= survey.findings[i].usable;
	return well;
}

static int run(const struct options *options)
{
	unsigned int timeout =
		options->timeout ? options->timeout : CHECK_TIMEOUT;
	char why[WEFT_REASON_SIZE];
	const char *misnamed = weft_assume_name(why) ? why : "";
	bool well;

	if (options->mode == SERVER || options->mode == CLIENT)
		return hosts_try(options);
	well = options->mode == CHECK_HOST
		       ? check(options->transports, timeout, options->json)
		       : show(options->transports, misnamed);
	return well ? EXIT_SUCCESS : EXIT_FAILURE;
}

int main(int argc, char **argv)
{
	struct options options = options_parse(argc, argv);
	int status;

	fields_begin(options.json);
	status = run(&options);
	fields_end();
	if (fflush(stdout) || ferror(stdout)) {
		perror("weft-info: cannot write");
		return EXIT_FAILURE;
	}
	return status;
}
