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
	char **transports;
	unsigned int timeout;
	bool json;

	struct survey survey;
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

	if (why_not) {
		if (gpu == HOST_MEMORY)
			pass_over(check, finding->name, check->survey.named,
				  why_not);
	} else if (uses_nics(finding)) {
		try_nics(check, finding->name, gpu);
	} else if (gpu == HOST_MEMORY || !strcmp(finding->name, "shm")) {
		begin(check, finding->name, gpu, "");
		try(check);
	}
}

static void take_survey(void *argument)
{
	struct check *check = argument;

	survey_take(&check->survey, check->transports);
}

static void report_if_failed(struct check *check, const char *name,
			     const struct ending *ending)
{
	struct path *path = begin(check, name, HOST_MEMORY, "");

	if (!*ending->failure)
		return;
	path->ending = *ending;
	path_fail(path, "loading libraries");
	report(check);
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
	if (*check->gpus.absent)
		pass_over(check, "gpus", false, check->gpus.absent);
}

bool check(char **transports, unsigned int timeout, bool json)
{
	struct check *check = children_share(sizeof(*check));
	struct ending surveyed, searched;
	char summary[96];

	check->transports = transports;
	check->timeout = timeout;
	check->json = json;
	children_run(1, take_survey, check, timeout, &surveyed);
	children_run(1, hardware_find_gpus, &check->gpus, timeout, &searched);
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
	report_if_failed(check, "transports", &surveyed);
	report_if_failed(check, "gpus", &searched);
	try_all(check);
	list_end();

	snprintf(summary, sizeof(summary), "%zu ok, %zu failed, %zu skipped",
		 check->counts[PASSED], check->counts[FAILED],
		 check->counts[SKIPPED]);
	fputs(json ? "" : "\n", stdout);
	print_text("summary", summary);
	free(check->nics);
	return !check->counts[FAILED] && check->counts[PASSED];
}
