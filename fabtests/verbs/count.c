/* The calls that `instructions` counts under callgrind: 8-byte tagged messages,
 * one at a time, between two endpoints of the provider that FI_PROVIDER names.
 */
#include <err.h>

#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

#include <unistd.h>

#include <rdma/fi_cm.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_tagged.h>
#include <valgrind/callgrind.h>

#include "../scaling/counted.h"

/* Whole periods of whatever a provider does in batches. */
enum {
	MESSAGES = 256,
	TAG = 7,
	FLIGHT_MICROSECONDS = 2000,

	TIME_LIMIT = 600
};

enum call {
	TSEND,
	TINJECT,
	TRECV,
	DELIVER,
	NONE
};

static const char *const call_names[] = {"tsend", "tinject", "trecv",
					 "deliver"};

struct side {
	struct fid_av *av;
	struct fid_cq *cq;
	struct fid_ep *ep;
	fi_addr_t peer;
};

static struct side sender, receiver;

#define COUNT_IF(wanted, statement)                                            \
	do {                                                                   \
		if (wanted) {                                                  \
			CALLGRIND_TOGGLE_COLLECT;                              \
			statement;                                             \
			CALLGRIND_TOGGLE_COLLECT;                              \
		} else {                                                       \
			statement;                                             \
		}                                                              \
	} while (0)

static struct fi_info *find_provider(void)
{
	struct fi_info *hints = fi_allocinfo(), *info;

	hints->caps = FI_TAGGED;
	hints->ep_attr->type = FI_EP_RDM;
	hints->domain_attr->threading = FI_THREAD_DOMAIN;
	hints->domain_attr->data_progress = FI_PROGRESS_MANUAL;
	hints->domain_attr->mr_mode =
		FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY;
	OK(fi_getinfo(FI_VERSION(1, 17), NULL, NULL, 0, hints, &info));
	fi_freeinfo(hints);
	return info;
}

static void side_open(struct side *side, struct fi_info *info)
{
	struct fi_cq_attr cq_attr = {.format = FI_CQ_FORMAT_TAGGED};
	struct fi_av_attr av_attr = {.type = FI_AV_TABLE};
	struct fid_fabric *fabric;
	struct fid_domain *domain;

	OK(fi_fabric(info->fabric_attr, &fabric, NULL));
	OK(fi_domain(fabric, info, &domain, NULL));
	OK(fi_av_open(domain, &av_attr, &side->av, NULL));
	OK(fi_cq_open(domain, &cq_attr, &side->cq, NULL));
	OK(fi_endpoint(domain, info, &side->ep, NULL));
	OK(fi_ep_bind(side->ep, &side->av->fid, 0));
	OK(fi_ep_bind(side->ep, &side->cq->fid, FI_TRANSMIT | FI_RECV));
	OK(fi_enable(side->ep));
}

static void side_meet(struct side *side, const struct side *other)
{
	char name[128];
	size_t length = sizeof(name);

	OK(fi_getname(&other->ep->fid, name, &length));
	OK(fi_av_insert(side->av, name, 1, &side->peer, 0, NULL));
}

static int completions(ssize_t status)
{
	if (status == -FI_EAGAIN)
		return 0;
	OK(status);
	return (int)status;
}

static int side_poll(const struct side *side)
{
	struct fi_cq_tagged_entry entry;

	return completions(fi_cq_read(side->cq, &entry, 1));
}

static void post(enum call counted, const uint64_t *value)
{
	ssize_t status;

	for (;;) {
		if (counted == TINJECT)
			COUNT_IF(1, status = fi_tinject(sender.ep, value, 8,
							sender.peer, TAG));
		else
			COUNT_IF(counted == TSEND,
				 status = fi_tsend(sender.ep, value, 8, NULL,
						   sender.peer, TAG, NULL));
		if (status != -FI_EAGAIN)
			break;
		side_poll(&sender);
		side_poll(&receiver);
	}
	OK(status);
}

/* Returns whether the receiver had to poll more than once. */
static int pass(enum call counted, uint64_t value)
{
	struct fi_cq_tagged_entry entry;
	int unsent = counted != TINJECT;
	uint64_t got = 0;
	ssize_t status;
	int late;

	COUNT_IF(counted == TRECV,
		 status = fi_trecv(receiver.ep, &got, 8, NULL, FI_ADDR_UNSPEC,
				   TAG, 0, NULL));
	OK(status);
	post(counted, &value);
	if (counted == DELIVER) {
		usleep(FLIGHT_MICROSECONDS);
		if (got)
			errx(EXIT_FAILURE, "a message was delivered uncounted");
	}
	COUNT_IF(counted == DELIVER,
		 status = fi_cq_read(receiver.cq, &entry, 1));
	late = !completions(status);
	for (int unreceived = late;
	     unsent -= side_poll(&sender), unsent || unreceived;)
		unreceived -= side_poll(&receiver);
	if (got != value)
		errx(EXIT_FAILURE, "a message arrived damaged");
	return late;
}

/* A poll that came before its message would make delivery look cheap. */
static void count(enum call call)
{
	char label[32];
	int late;

	do {
		CALLGRIND_ZERO_STATS;
		late = 0;
		for (int i = 1; i <= MESSAGES; i++)
			late += pass(call, i);
	} while (late && call == DELIVER);
	snprintf(label, sizeof(label), "%s %d", call_names[call], MESSAGES);
	CALLGRIND_DUMP_STATS_AT(label);
}

int main(void)
{
	struct fi_info *info = find_provider();

	alarm(TIME_LIMIT);
	side_open(&sender, info);
	side_open(&receiver, info);
	side_meet(&sender, &receiver);
	side_meet(&receiver, &sender);
	pass(NONE, 1);
	hold_service_threads(true);
	for (int i = 1; i <= MESSAGES; i++)
		pass(NONE, i);
	CALLGRIND_START_INSTRUMENTATION;
	for (enum call call = 0; call < NONE; call++)
		count(call);
	CALLGRIND_STOP_INSTRUMENTATION;
	hold_service_threads(false);
	OK(fi_close(&sender.ep->fid));
	OK(fi_close(&receiver.ep->fid));
	return 0;
}
