#include "probe.h"

#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

#include "pair.h"
#include "survey.h"

#define NAP (500 * WEFT_US)

enum {
	LONGEST = 1 << 20,
	/* Before a wait begins to sleep between polls. */
	BUSY_POLLS = 200,
};

/* One for each of Weft's protocols.  A network that loses long packets passes
 * the first, and so shows in the step. */
static const size_t lengths[] = {8, 8191, 65537, LONGEST};

struct rig {
	struct probe *probe;
	struct pair pair;
	uint64_t deadline;
	unsigned char *buffer; /* of LONGEST bytes */
};

WEFT_PRINTF(3, 4)
static _Noreturn void give_up(struct rig *rig, enum result result,
			      const char *format, ...)
{
	struct outcome *outcome = &rig->probe->outcome;
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(outcome->reason, sizeof(outcome->reason), format, arguments);
	va_end(arguments);
	outcome->result = result;
	rig->probe->done = true;
	for (;;)
		pause();
}

/* Follows each poll that found nothing. */
static void idle(struct rig *rig, unsigned int polls)
{
	const struct probe *probe = rig->probe;

	if (probe->stop)
		give_up(rig, STOPPED, "stopped, at: %s", probe->step);
	if (weft_now() > rig->deadline)
		give_up(rig, PATH_FAULT, "timed out after %u s, at: %s",
			probe->timeout, probe->step);
	if (polls > BUSY_POLLS)
		weft_nap(NAP);
}

static _Noreturn void report_error(struct rig *rig)
{
	static const char unreached[] = "no transport reaches it: ";
	const char *transport = rig->probe->transport, *text, *reasons;
	struct fi_cq_err_entry error = {0};

	if (fi_cq_readerr(rig->pair.cq, &error, 0) != 1)
		give_up(rig, OWN_FAULT, "cannot read the completion queue");
	text = fi_cq_strerror(rig->pair.cq, error.prov_errno, error.err_data,
			      NULL, 0);
	reasons = strstr(text, unreached);
	if (!reasons)
		give_up(rig, PATH_FAULT, "%s, at: %s", text, rig->probe->step);
	/* Each of these follows its transport's name, a colon and a space. */
	reasons += strlen(unreached);
	if (transport && strlen(reasons) > strlen(transport) + 2)
		reasons += strlen(transport) + 2;
	give_up(rig, PATH_FAULT, "%s", reasons);
}

static ssize_t post(struct rig *rig, bool sends, size_t length)
{
	struct pair *pair = &rig->pair;

	return sends ? fi_send(pair->ep, rig->buffer, length, NULL, pair->peer,
			       NULL)
		     : fi_recv(pair->ep, rig->buffer, length, NULL,
			       FI_ADDR_UNSPEC, NULL);
}

static void transfer(struct rig *rig, bool sends, size_t length)
{
	struct fi_cq_entry entry;
	unsigned int polls = 0;
	ssize_t status;

	while ((status = post(rig, sends, length)) == -FI_EAGAIN) {
		fi_cq_read(rig->pair.cq, NULL, 0);
		idle(rig, polls++);
	}
	if (status)
		give_up(rig, PATH_FAULT, "%s, at: %s",
			fi_strerror((int)-status), rig->probe->step);
	while ((status = fi_cq_read(rig->pair.cq, &entry, 1)) == -FI_EAGAIN)
		idle(rig, polls++);
	if (status < 0)
		report_error(rig);
}

/* Differs from message to message, and has no short period. */
static unsigned char pattern(size_t message, size_t offset)
{
	return (unsigned char)weft_hash(message * LONGEST + offset + 1);
}

static void pass(struct rig *rig, size_t message, bool sends, size_t length)
{
	snprintf(rig->probe->step, sizeof(rig->probe->step), "%s %zu bytes",
		 sends ? "sending" : "receiving", length);
	/* A byte that does not arrive is left wrong. */
	for (size_t at = 0; at < length; at++)
		rig->buffer[at] = pattern(message, at) ^ (sends ? 0 : 0xff);
	transfer(rig, sends, length);
	for (size_t at = 0; at < length && !sends; at++)
		if (rig->buffer[at] != pattern(message, at))
			give_up(rig, PATH_FAULT,
				"byte %zu of %zu arrived wrong", at, length);
}

/* Returns the bytes that went each way. */
static uint64_t trade(struct rig *rig)
{
	uint64_t bytes = 0;

	for (size_t i = 0; i < weft_count(lengths); i++) {
		pass(rig, 2 * i, rig->probe->calls, lengths[i]);
		pass(rig, 2 * i + 1, !rig->probe->calls, lengths[i]);
		bytes += lengths[i];
	}
	return bytes;
}

/* Asks the endpoint what reaches the peer, and whether that carried it all. */
static void prove(struct rig *rig, uint64_t bytes)
{
	struct outcome *outcome = &rig->probe->outcome;
	struct fi_weft_stats stats = {.size = sizeof(stats)};
	struct fid_ep *ep = rig->pair.ep;
	struct fi_weft_ep_ops *ops;
	const char *route;

	CHECK(fi_open_ops(&ep->fid, FI_WEFT_EP_OPS, 0, (void **)&ops, NULL));
	CHECK(ops->route(ep, rig->pair.peer, &route));
	for (size_t i = 0; strcmp(stats.transport, route) != 0; i++)
		CHECK(ops->stats(ep, i, &stats));
	if (stats.sends.bytes < bytes || stats.receives.bytes < bytes)
		give_up(rig, OWN_FAULT,
			"the statistics of %s do not show the traffic", route);
	snprintf(outcome->transport, sizeof(outcome->transport), "%s", route);
	outcome->sent = stats.sends.bytes;
	outcome->received = stats.receives.bytes;
}

/* Weft must give up on a peer before we do, since only it can say why.  A wrong
 * value stays, to be reported. */
static void shorten_timeout(unsigned int most_ms)
{
	const char *given = getenv("FI_WEFT_TIMEOUT");
	char text[WEFT_REASON_SIZE];
	uint64_t timeout = WEFT_NEVER;

	if (given && (weft_setting_duration("timeout", &timeout, text) ||
		      timeout <= most_ms * WEFT_MS))
		return;
	snprintf(text, sizeof(text), "%ums", most_ms);
	setenv("FI_WEFT_TIMEOUT", text, 1);
}

void probe_run(void *argument)
{
	struct probe *probe = argument;
	struct rig rig = {.probe = probe, .buffer = allocate(LONGEST)};

	survey_use_provider(probe->provider);
	if (probe->transport)
		setenv("FI_WEFT_TRANSPORT", probe->transport, 1);
	shorten_timeout(probe->connect_ms);
	pair_open(&rig.pair, &device_host, 0);
	rig.deadline = weft_now() + probe->timeout * WEFT_SECOND;
	prove(&rig, trade(&rig));
	probe->outcome.result = JOINED;
	probe->done = true;
	/* The other side may still be fetching our last message. */
	while (!probe->stop) {
		fi_cq_read(rig.pair.cq, NULL, 0);
		weft_nap(NAP);
	}
	/* For the barrier, in which two children of one parent differ so. */
	meet_rank = !probe->calls;
	pair_close(&rig.pair);
	free(rig.buffer);
}
