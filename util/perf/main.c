/* weft-perf(1): measures libfabric providers between two processes. */
#include <stdlib.h>

#include "link.h"
#include "options.h"
#include "report.h"
#include "sampler.h"

static int make_link(void)
{
	if (options.listen)
		return link_accept(options.listen);
	if (options.connect)
		return link_connect(options.connect, options.timeout_ns);
	return link_fork();
}

static void run_tests(bool startup)
{
	for (size_t i = 0; i < options.tests.count; i++) {
		const struct test *test = &tests[options.tests.value[i]];

		if ((test->metric == METRIC_STARTUP) == startup)
			sampler_run(test);
	}
}

int main(int argc, char **argv)
{
	options_parse(argc, argv);
	/* They would hide providers that the command line names. */
	unsetenv("FI_PROVIDER");
	unsetenv("FI_WEFT_PROVIDER_NAME");
	guard_start(make_link(), options.timeout_ns);
	if (options.listen || options.connect) {
		options_share(argc, argv);
		guard_set_timeout(options.timeout_ns);
	}
	placement_init();
	bare_init();
	/* Start-up is measured before anything here has called libfabric. */
	run_tests(true);
	run_tests(false);
	guard_step("finishing");
	link_close();
	if (leader)
		report_end();
	return EXIT_SUCCESS;
}
