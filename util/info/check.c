/* Which paths are tried. */
#include "check.h"

#include <err.h>
#include <stdio.h>

#include "fields.h"
#include "hardware.h"
#include "path.h"
#include "print.h"

/* Shared with the children. */
struct check {
	unsigned int timeout;
	bool json;

	struct survey survey;
	bool broke[FINDINGS_MAX]; /* it crashed or hung when asked */
	struct gpus gpus;
	struct weft_nics *nics;
	struct path path; /* the one in hand */
	size_t counts[VERDICTS];
};

static struct path *begin(struct check *check, const char *transport, int gpu,
			  const char *nic)
{
	struct path *path = &check->path;

	*path = (struct path){.transport = transport,
			      .provider = check->survey.provider,
			      .gpu = gpu};
	if (gpu != HOST_MEMORY)
		weft_append(path->name, sizeof(path->name), "gpu%d ", gpu);
	weft_append(path->name, sizeof(path->name), "%s%s%s", transport,
		    *nic ? " " : "", nic);
	return path;
}

static void report(struct check *check)
{
	check->counts[check->path.verdict]++;
	if (check->json)
		path_print_fields(&check->path);
	else
		path_print_row(&check->path);
}

static void try(struct check *check)
{
	path_try(&check->path, check->timeout);
	report(check);
}

static void pass_over(struct check *check, const char *name, bool is_failure,
		      const char *reason)
{
	struct path *path = begin(check, name, HOST_MEMORY, "");

	path->verdict = is_failure ? FAILED : SKIPPED;
	weft_explain(path->reason, 0, "%s", reason);
	report(check);
}

static bool uses_nics(const struct finding *finding)
{
	const char *const *name = weft_rdma_transports;

	while (*name && strcmp(*name, finding->name) != 0)
		name++;
	return *name;
}

static void try_nics(struct check *check, const char *transport, int gpu)
{
	const struct weft_nics *nics = check->nics;
	struct path *path;

	for (size_t i = 0; i < nics->count; i++) {
		path = begin(check, transport, gpu, nics->all[i].name);
		path->nic = &nics->all[i];
		weft_nics_list(nics, i, false, path->ports);
		try(check);
	}
	if (nics->nearest < 2 || gpu != HOST_MEMORY)
		return;
	path = begin(check, transport, gpu, "striped");
	weft_nics_list(nics, 0, true, path->ports);
	try(check);
}

/* Why a transport has no path here, or NULL.  One that is installed and cannot
 * use a working NIC is tried all the same: that is a failure. */
static const char *obstacle(const struct check *check,
			    const struct finding *finding)
{
	if (uses_nics(finding) && *finding->path)
		return check->nics->count ? NULL : "no usable RDMA port";
	if (!finding->usable)
		return finding->why;
	return finding->ops.dial ? "its processes must be started by a launcher"
				 : NULL;
}

static void try_transport(struct check *check, const struct finding *finding,
			  int gpu)
{
	const char *why_not = obstacle(check, finding);
	bool broke = check->broke[finding - check->survey.findings];

	if (broke)
		why_not = finding->why;
	if (why_not) {
		if (gpu == HOST_MEMORY)
			pass_over(check, finding->name,
				  broke || check->survey.named, why_not);
	} else if (uses_nics(finding)) {
		try_nics(check, finding->name, gpu);
	} else if (gpu == HOST_MEMORY || !strcmp(finding->name, "shm")) {
		begin(check, finding->name, gpu, "");
		try(check);
	}
}

static void take_survey(struct check *check)
{
	struct survey *survey = &check->survey;

	survey_select_apart(survey, check->timeout);
	for (size_t i = 0; i < survey->count; i++)
		check->broke[i] = !survey_examine_apart(
			survey, &survey->findings[i], check->timeout);
}

static void report_driver(struct check *check, const struct ending *search)
{
	struct path *path = begin(check, "gpus", HOST_MEMORY, "");

	if (*search->failure) {
		path->ending = *search;
		path_fail(path, "starting the driver");
		report(check);
	} else if (*check->gpus.absent) {
		pass_over(check, "gpus", false, check->gpus.absent);
	}
}

static void try_all(struct check *check)
{
	const struct survey *survey = &check->survey;

	if (*survey->problem)
		pass_over(check, "settings", true, survey->problem);
	if (!*survey->provider)
		return;
	for (int gpu = HOST_MEMORY; gpu < check->gpus.count; gpu++)
		for (size_t i = 0; i < survey->count; i++)
			try_transport(check, &survey->findings[i], gpu);
}

bool check(char **transports, unsigned int timeout, bool json)
{
	struct check *check = children_share(sizeof(*check));
	struct ending search;
	char summary[96];

	check->timeout = timeout;
	check->json = json;
	survey_begin(&check->survey, transports);
	take_survey(check);
	children_run(1, hardware_find_gpus, &check->gpus, timeout, &search);
	check->nics = weft_nics_rank();
	if (!check->nics)
		err(EXIT_FAILURE, "listing the NICs");

	print_summary(&check->survey);
	hardware_print_host(&check->gpus);
	print_transports(&check->survey);
	hardware_print_nics(check->nics);
	hardware_print_gpus(&check->gpus);

	list_begin("paths");
	if (!json)
		path_print_heading();
	try_all(check);
	report_driver(check, &search);
	list_end();

	snprintf(summary, sizeof(summary), "%zu ok, %zu failed, %zu skipped",
		 check->counts[PASSED], check->counts[FAILED],
		 check->counts[SKIPPED]);
	fputs(json ? "" : "\n", stdout);
	print_text("summary", summary);
	free(check->nics);
	return !check->counts[FAILED] && check->counts[PASSED];
}
