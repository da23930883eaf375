#include "hosts.h"

#include <err.h>
#include <stdio.h>

#include "children.h"
#include "fields.h"
#include "meeting.h"
#include "print.h"
#include "trial.h"

enum {
	/* The two did not meet, or parted before the end. */
	EXIT_NO_VERDICT = 3,
	DEFAULT_TIMEOUT = 20,
	CLIENT_WAIT = 10,
};

static void take_survey(struct hosts *hosts, const struct options *options)
{
	struct survey *survey = children_share(sizeof(*survey));

	survey_begin(survey, options->transports);
	survey_select_apart(survey, hosts->timeout);
	hosts->survey = survey;
	side_describe(survey, options->timeout, &hosts->sides[hosts->role]);
}

static bool meet(struct hosts *hosts, const struct options *options, char *why)
{
	if (hosts->role == SERVER_SIDE)
		return meeting_serve(options->server.port, options->wait,
				     &hosts->link, why);
	return meeting_call(&options->server,
			    options->wait ? options->wait : CLIENT_WAIT,
			    hosts->timeout, &hosts->link, why);
}

/* The shorter of those that were given. */
static void agree_on_timeout(struct hosts *hosts)
{
	unsigned int ours = hosts->sides[hosts->role].timeout;
	unsigned int theirs = hosts->sides[other(hosts->role)].timeout;

	if (theirs && (!ours || theirs < ours))
		hosts->timeout = theirs;
}

static void print_sides(const struct hosts *hosts)
{
	for (enum role role = 0; role < SIDES; role++) {
		const struct side *side = &hosts->sides[role];
		char key[32], list[NAMES_TEXT_SIZE];

		print_text(role_names[role], side->host);
		snprintf(key, sizeof(key), "%s_version", role_names[role]);
		print_text(key, side->release);
		snprintf(key, sizeof(key), "%s_list", role_names[role]);
		print_text(key, names_join(&side->list, list));
	}
	print_text("peer_address", hosts->link.address);
}

static void print_trial(const char *name, const struct trial *trial)
{
	item_begin(name);
	print_switch("joined", trial->joined);
	print_text("cause", trial->cause);
	print_text("reason", trial->reason);
	if (trial->joined) {
		print_number("sent", trial->sent, " bytes");
		print_number("received", trial->received, " bytes");
	}
	item_end();
}

/* Both hosts make the same list: the operands of either, or else the lists of
 * both.  Returns whether it is of operands. */
static bool choose_transports(const struct hosts *hosts, struct names *names)
{
	for (enum role role = 0; role < SIDES; role++)
		names_merge(names, &hosts->sides[role].operands);
	if (names->count)
		return true;
	for (enum role role = 0; role < SIDES; role++)
		names_merge(names, &hosts->sides[role].list);
	return false;
}

/* Returns whether all that were operands have joined. */
static bool try_transports(struct hosts *hosts)
{
	struct names names = {0};
	bool named = choose_transports(hosts, &names), well = true;
	struct trial trial;

	/* A transport may do more when it is asked for than by default. */
	hosts->survey->selection.by_name |= named;
	list_begin("transports");
	for (size_t i = 0;
	     i < names.count && trial_run(hosts, names.all[i], &trial); i++) {
		print_trial(names.all[i], &trial);
		well &= trial.joined || !named;
	}
	list_end();
	return well;
}

static void print_job(const struct trial *job)
{
	const char *forth = job->joined ? job->transports[CLIENT_SIDE] : "";
	const char *back = job->joined ? job->transports[SERVER_SIDE] : "";
	char summary[WEFT_REASON_SIZE];

	if (!job->joined)
		weft_explain(summary, 0, "a job on these hosts would fail");
	else if (!strcmp(forth, back))
		weft_explain(summary, 0, "a job would use %s", forth);
	else
		weft_explain(summary, 0,
			     "a job would use %s where the client sends first, "
			     "and %s where the server does",
			     forth, back);
	print_text("job", forth);
	print_text("job_reverse", strcmp(forth, back) ? back : "");
	print_text("job_cause", job->cause);
	print_text("job_reason", job->reason);
	print_text("summary", summary);
}

/* Returns whether all is well, unless the link has a fault. */
static bool converse(struct hosts *hosts, bool json)
{
	struct trial job;
	bool well;

	sides_swap(hosts);
	if (*hosts->link.fault)
		return false;
	agree_on_timeout(hosts);
	print_sides(hosts);
	well = try_transports(hosts);
	if (*hosts->link.fault || !trial_run(hosts, NULL, &job))
		return false;
	fputs(json ? "" : "\n", stdout);
	print_job(&job);
	print_text("error", "");
	return well && job.joined;
}

static int give_no_verdict(const char *why, bool json)
{
	if (json)
		print_text("error", why);
	else
		fflush(stdout);
	warnx("%s", why);
	return EXIT_NO_VERDICT;
}

int hosts_try(const struct options *options)
{
	static struct hosts hosts;
	char why[WEFT_REASON_SIZE];
	bool well;

	hosts.role = options->mode == SERVER ? SERVER_SIDE : CLIENT_SIDE;
	hosts.timeout = options->timeout ? options->timeout : DEFAULT_TIMEOUT;
	hosts.show_logs = getenv("FI_LOG_LEVEL");
	take_survey(&hosts, options);
	print_summary(hosts.survey);
	print_text("role", role_names[hosts.role]);
	if (!options->json)
		fflush(stdout);
	if (!meet(&hosts, options, why))
		return give_no_verdict(why, options->json);
	well = converse(&hosts, options->json);
	link_close(&hosts.link);
	if (!*hosts.link.fault)
		return well ? EXIT_SUCCESS : EXIT_FAILURE;
	weft_explain(why, 0, "the %s at %s %s", role_names[other(hosts.role)],
		     hosts.link.address, hosts.link.fault);
	return give_no_verdict(why, options->json);
}
