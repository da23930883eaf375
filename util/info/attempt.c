#include "attempt.h"

#include <stdio.h>
#include <sys/mman.h>
#include <sys/socket.h>

#include "children.h"
#include "pair.h"

#define TICK (2 * WEFT_MS)

enum {
	/* Seconds for a probe to say that it has timed out, or to close. */
	GRACE = 1,
	HEX_SIZE = 2 * FI_NAME_MAX + 1,
};

static const char *const result_words[RESULTS] = {"joined", "own", "path",
						  "stopped"};

struct attempt {
	struct hosts *hosts;
	struct probe *probe;
	struct ending ending;
	struct outcome *ours, *theirs;
	bool heard; /* `theirs` has come */
};

/* The other side may still be ending its last child. */
unsigned int attempt_patience(const struct hosts *hosts, unsigned int timeout)
{
	return timeout + hosts->timeout + 2 * GRACE;
}

static void to_hex(const unsigned char *address, char *hex)
{
	for (size_t i = 0; i < FI_NAME_MAX; i++)
		snprintf(hex + 2 * i, 3, "%02x", address[i]);
}

static bool from_hex(const char *hex, unsigned char *address)
{
	if (strlen(hex) != HEX_SIZE - 1 ||
	    strspn(hex, "0123456789abcdef") != HEX_SIZE - 1)
		return false;
	for (size_t i = 0; i < FI_NAME_MAX; i++) {
		const char digits[] = {hex[2 * i], hex[2 * i + 1], '\0'};

		address[i] = (unsigned char)strtoul(digits, NULL, 16);
	}
	return true;
}

/* Returns whether the child has ended or is overdue, and notes which. */
static bool is_lost(struct attempt *attempt, double began, unsigned int limit)
{
	struct ending *ending = &attempt->ending;
	bool running = children_running(ending);

	if (running && seconds() - began <= limit)
		return false;
	if (running)
		snprintf(ending->failure, sizeof(ending->failure),
			 "hung: stopped after %u s", limit);
	else if (!*ending->failure)
		snprintf(ending->failure, sizeof(ending->failure), CHILD_ERROR);
	return true;
}

/* Leaves `hex` empty if the child opens no endpoint. */
static void await_address(struct attempt *attempt, char *hex)
{
	unsigned char address[FI_NAME_MAX];
	double began = seconds();

	while (recv(children_socket(), address, sizeof(address),
		    MSG_DONTWAIT) != sizeof(address)) {
		if (is_lost(attempt, began, attempt->hosts->timeout))
			return;
		weft_nap(TICK);
	}
	to_hex(address, hex);
}

/* Returns whether both children have the other's address. */
static bool swap_addresses(struct attempt *attempt)
{
	struct hosts *hosts = attempt->hosts;
	struct link *link = &hosts->link;
	unsigned char address[FI_NAME_MAX];
	char hex[HEX_SIZE] = "";

	await_address(attempt, hex);
	link_send(link, "address", (const char *[]){hex, NULL});
	if (!link_receive(link, "address", 1,
			  attempt_patience(hosts, hosts->timeout)) ||
	    !*hex || !*link->fields[0])
		return false;
	if (!from_hex(link->fields[0], address)) {
		link_reject(link);
		return false;
	}
	/* If the child has died since, that shows next. */
	send(children_socket(), address, sizeof(address), MSG_NOSIGNAL);
	return true;
}

/* From the line that has just come. */
static void take_outcome(struct attempt *attempt)
{
	struct link *link = &attempt->hosts->link;
	struct outcome *theirs = attempt->theirs;

	while (theirs->result < RESULTS &&
	       strcmp(link->fields[0], result_words[theirs->result]) != 0)
		theirs->result++;
	if (theirs->result == RESULTS)
		link_reject(link);
	copy_printable(theirs->transport, sizeof(theirs->transport),
		       link->fields[1]);
	copy_printable(theirs->reason, sizeof(theirs->reason), link->fields[2]);
	attempt->heard = true;
}

static void watch_traffic(struct attempt *attempt)
{
	struct link *link = &attempt->hosts->link;
	struct probe *probe = attempt->probe;
	double began = seconds();

	while (!probe->done && !*link->fault &&
	       !is_lost(attempt, began, probe->timeout + GRACE)) {
		if (!attempt->heard && link_poll(link, "outcome", 3)) {
			take_outcome(attempt);
			probe->stop = attempt->theirs->result != JOINED;
		}
		weft_nap(TICK);
	}
}

/* Copies the rest of the last line of the log that holds `mark`. */
static bool quote_log(const char *log, const char *mark, char *reason)
{
	const char *last = NULL;

	for (const char *at = log; (at = strstr(at, mark));)
		last = at += strlen(mark);
	if (last)
		snprintf(reason, OUTCOME_REASON_SIZE, "%.*s",
			 (int)strcspn(last, "\n"), last);
	return last;
}

/* A child that exits has printed why: Weft's words are better than pair.c's. */
static void explain_loss(struct attempt *attempt, char *reason)
{
	const struct ending *ending = &attempt->ending;
	const char *step = attempt->probe->step;
	char own_name[64] = "";

	weft_append(own_name, sizeof(own_name),
		    "%s: ", program_invocation_short_name);
	children_read_log(&attempt->ending);
	if (strcmp(ending->failure, CHILD_ERROR) != 0 ||
	    !(quote_log(ending->log, "weft: ", reason) ||
	      quote_log(ending->log, "<warn> ", reason) ||
	      quote_log(ending->log, own_name, reason)))
		weft_append(reason, OUTCOME_REASON_SIZE, "%s", ending->failure);
	weft_append(reason, OUTCOME_REASON_SIZE, ", at: %.*s",
		    (int)sizeof(attempt->probe->step), step);
}

static void conclude(struct attempt *attempt)
{
	const struct probe *probe = attempt->probe;
	struct outcome found = {.result = STOPPED}, *ours = attempt->ours;

	if (probe->done) {
		found = probe->outcome;
	} else if (*attempt->ending.failure) {
		found.result = OWN_FAULT;
		explain_loss(attempt, found.reason);
	}
	*ours = found;
	copy_printable(ours->reason, sizeof(ours->reason), found.reason);
}

static void swap_outcomes(struct attempt *attempt)
{
	const struct outcome *ours = attempt->ours;
	struct hosts *hosts = attempt->hosts;

	link_send(&hosts->link, "outcome",
		  (const char *[]){result_words[ours->result], ours->transport,
				   ours->reason, NULL});
	if (!attempt->heard &&
	    link_receive(&hosts->link, "outcome", 3,
			 attempt_patience(hosts, attempt->probe->timeout)))
		take_outcome(attempt);
}

/* The log may hold what the other host said. */
static void show_log(struct ending *ending)
{
	char *rest = ending->log;

	for (char *line; (line = strsep(&rest, "\n"));) {
		copy_printable(line, strlen(line) + 1, line);
		if (*line)
			fprintf(stderr, "%s\n", line);
	}
}

/* Each transport of a list may use up FI_WEFT_TIMEOUT, which is half a step. */
static unsigned int time_for(const struct hosts *hosts, const char *transport,
			     enum role caller)
{
	size_t turns = transport ? 1 : hosts->sides[caller].list.count;

	return (hosts->timeout * (weft_max(turns, 1) + 1) + 1) / 2;
}

void attempt_run(struct hosts *hosts, const char *transport, enum role caller,
		 struct outcome outcomes[SIDES])
{
	struct probe *probe = children_share(sizeof(*probe));
	struct attempt attempt = {.hosts = hosts,
				  .probe = probe,
				  .ours = &outcomes[hosts->role],
				  .theirs = &outcomes[other(hosts->role)]};

	*attempt.theirs = (struct outcome){0};
	*probe = (struct probe){.provider = hosts->survey->provider,
				.transport = transport,
				.calls = hosts->role == caller,
				.timeout = time_for(hosts, transport, caller),
				.connect_ms = hosts->timeout * 1000 / 2,
				.step = "opening an endpoint"};
	children_start(1, probe_run, probe, &attempt.ending);
	if (swap_addresses(&attempt))
		watch_traffic(&attempt);
	conclude(&attempt);
	swap_outcomes(&attempt);
	if (!*hosts->link.fault && attempt.ours->result == JOINED &&
	    attempt.theirs->result == JOINED) {
		probe->stop = true;
		children_await(GRACE, &attempt.ending);
	}
	children_finish(&attempt.ending);
	if (hosts->show_logs)
		show_log(&attempt.ending);
	munmap(probe, sizeof(*probe));
}
