#include "trial.h"

#include <stdio.h>
#include <sys/mman.h>

#include "attempt.h"
#include "children.h"

/* What Weft says of a peer that has only a Unix socket, which is not here. */
#define NOT_ON_THIS_HOST "no such endpoint of this user is on this host"

/* Loads the transport, and leaves `obstacle` empty if it can be tried. */
static void inquire(const struct hosts *hosts, const char *transport,
		    char *obstacle)
{
	struct finding *finding = children_share(sizeof(*finding));

	snprintf(finding->name, sizeof(finding->name), "%s", transport);
	if (!survey_examine_apart(hosts->survey, finding, hosts->timeout) ||
	    !finding->usable)
		snprintf(obstacle, OUTCOME_REASON_SIZE, "%s%s",
			 *finding->path ? "" : "not installed: ", finding->why);
	else if (finding->ops.dial)
		snprintf(obstacle, OUTCOME_REASON_SIZE,
			 "its processes must be started by a launcher");
	munmap(finding, sizeof(*finding));
}

/* The other host cannot have us load what our own user has not listed. */
static void find_obstacle(const struct hosts *hosts, const char *transport,
			  char *obstacle)
{
	const struct side *ours = &hosts->sides[hosts->role];

	if (!transport || !ours->list.count)
		snprintf(obstacle, OUTCOME_REASON_SIZE, "%s",
			 hosts->survey->problem);
	else if (names_have(&ours->list, transport) ||
		 names_have(&ours->operands, transport))
		inquire(hosts, transport, obstacle);
	else
		snprintf(obstacle, OUTCOME_REASON_SIZE,
			 "not listed in FI_WEFT_TRANSPORT or its default, nor "
			 "named on the command line");
}

/* Takes the faults of each host's own, and returns whether there is one. */
static bool blame_hosts(const struct hosts *hosts,
			const struct outcome outcomes[SIDES],
			struct trial *trial)
{
	if (outcomes[CLIENT_SIDE].result == OWN_FAULT &&
	    outcomes[SERVER_SIDE].result == OWN_FAULT &&
	    !strcmp(outcomes[CLIENT_SIDE].reason,
		    outcomes[SERVER_SIDE].reason)) {
		trial->cause = "both";
		weft_append(trial->reason, sizeof(trial->reason),
			    "on both hosts: %s", outcomes->reason);
		return true;
	}
	for (enum role role = 0; role < SIDES; role++) {
		if (outcomes[role].result != OWN_FAULT)
			continue;
		weft_append(trial->reason, sizeof(trial->reason),
			    "%son the %s %s: %s", *trial->cause ? "; " : "",
			    role_names[role], hosts->sides[role].host,
			    outcomes[role].reason);
		trial->cause = *trial->cause ? "both" : role_names[role];
	}
	return *trial->cause;
}

/* Only the caller learns why a connection could not be made. */
static void blame_path(const struct hosts *hosts, const char *transport,
		       enum role caller, const struct outcome outcomes[SIDES],
		       struct trial *trial)
{
	enum role callee = other(caller);
	enum role witness =
		outcomes[caller].result == PATH_FAULT ? caller : callee;
	const char *reason = outcomes[witness].reason;

	trial->cause = "between";
	if (transport && strstr(reason, NOT_ON_THIS_HOST) == reason) {
		weft_append(trial->reason, sizeof(trial->reason),
			    "for one host only, and these two differ in host, "
			    "network namespace or user");
		return;
	}
	weft_append(trial->reason, sizeof(trial->reason),
		    "%swhen the %s %s calls the %s %s, the %s finds: %s",
		    caller == SERVER_SIDE ? "one way only: " : "",
		    role_names[caller], hosts->sides[caller].host,
		    role_names[callee], hosts->sides[callee].host,
		    role_names[witness], reason);
}

/* Returns whether both hosts can go on to try it. */
static bool swap_obstacles(struct hosts *hosts, const char *transport,
			   struct trial *trial)
{
	char obstacle[OUTCOME_REASON_SIZE] = "";
	struct link *link = &hosts->link;
	struct outcome outcomes[SIDES] = {0};

	find_obstacle(hosts, transport, obstacle);
	link_send(link, "obstacle", (const char *[]){obstacle, NULL});
	if (!link_receive(link, "obstacle", 1,
			  attempt_patience(hosts, hosts->timeout)))
		return false;
	for (enum role role = 0; role < SIDES; role++) {
		struct outcome *outcome = &outcomes[role];

		copy_printable(outcome->reason, sizeof(outcome->reason),
			       role == hosts->role ? obstacle
						   : link->fields[0]);
		if (*outcome->reason)
			outcome->result = OWN_FAULT;
	}
	return !blame_hosts(hosts, outcomes, trial);
}

static bool speak_alike(const struct hosts *hosts, struct trial *trial)
{
	const struct side *client = &hosts->sides[CLIENT_SIDE];
	const struct side *server = &hosts->sides[SERVER_SIDE];

	if (client->wire_version == server->wire_version)
		return true;
	trial->cause = "both";
	weft_append(trial->reason, sizeof(trial->reason),
		    "the client %s speaks wire version %u, and the server %s "
		    "version %u: install one release on both",
		    client->host, client->wire_version, server->host,
		    server->wire_version);
	return false;
}

static bool join(struct hosts *hosts, const char *transport, enum role caller,
		 struct trial *trial)
{
	struct outcome outcomes[SIDES];

	attempt_run(hosts, transport, caller, outcomes);
	if (*hosts->link.fault || blame_hosts(hosts, outcomes, trial))
		return false;
	if (outcomes[CLIENT_SIDE].result != JOINED ||
	    outcomes[SERVER_SIDE].result != JOINED) {
		blame_path(hosts, transport, caller, outcomes, trial);
		return false;
	}
	memcpy(trial->transports[caller], outcomes[hosts->role].transport,
	       WEFT_TRANSPORT_NAME);
	trial->sent += outcomes[hosts->role].sent;
	trial->received += outcomes[hosts->role].received;
	return true;
}

/* In a job either host may be the first to send, so each calls in turn. */
bool trial_run(struct hosts *hosts, const char *transport, struct trial *trial)
{
	*trial = (struct trial){.cause = ""};
	trial->joined = swap_obstacles(hosts, transport, trial) &&
			speak_alike(hosts, trial) &&
			join(hosts, transport, CLIENT_SIDE, trial) &&
			join(hosts, transport, SERVER_SIDE, trial);
	return !*hosts->link.fault;
}
