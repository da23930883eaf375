#include "pair.h"

#include <ctype.h>
#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include <rdma/fi_cm.h>

void pair_check(const char *call, ssize_t status)
{
	if (status < 0)
		errx(EXIT_FAILURE, "%.*s: %s; FI_LOG_LEVEL=warn may tell more",
		     (int)strcspn(call, "("), call, fi_strerror((int)-status));
}

bool pair_retry(struct pair *pair, const char *call, ssize_t status)
{
	if (status == -FI_EAGAIN)
		fi_cq_read(pair->cq, NULL, 0);
	else
		pair_check(call, status);
	return status == -FI_EAGAIN;
}

static void find_weft(struct pair *pair, uint64_t caps)
{
	struct fi_info *hints = fi_allocinfo();

	if (!hints)
		err(EXIT_FAILURE, "fi_allocinfo");
	hints->caps = FI_MSG | caps | pair->device->caps;
	hints->ep_attr->type = FI_EP_RDM;
	hints->domain_attr->threading = FI_THREAD_DOMAIN;
	hints->domain_attr->data_progress = FI_PROGRESS_MANUAL;
	hints->fabric_attr->prov_name = strdup("weft");
	if (fi_getinfo(FI_VERSION(1, 17), NULL, NULL, 0, hints, &pair->info))
		errx(EXIT_FAILURE, "libfabric finds no usable Weft; check "
				   "FI_PROVIDER_PATH and FI_WEFT_TRANSPORT");
	fi_freeinfo(hints);
}

void pair_open(struct pair *pair, const struct device *device, uint64_t caps)
{
	struct fi_cq_attr cq_attr = {.format = FI_CQ_FORMAT_CONTEXT};
	struct fi_av_attr av_attr = {.type = FI_AV_TABLE};
	const char *obstacle = device->start();
	char name[FI_NAME_MAX] = {0};
	size_t length = sizeof(name);

	if (obstacle)
		errx(EXIT_SKIP, "no %s memory here: %s", device->name,
		     obstacle);
	pair->device = device;
	find_weft(pair, caps);
	CHECK(fi_fabric(pair->info->fabric_attr, &pair->fabric, NULL));
	CHECK(fi_domain(pair->fabric, pair->info, &pair->domain, NULL));
	CHECK(device_attach(device, pair->domain));
	CHECK(fi_av_open(pair->domain, &av_attr, &pair->av, NULL));
	CHECK(fi_cq_open(pair->domain, &cq_attr, &pair->cq, NULL));
	CHECK(fi_endpoint(pair->domain, pair->info, &pair->ep, NULL));
	CHECK(fi_ep_bind(pair->ep, &pair->av->fid, 0));
	CHECK(fi_ep_bind(pair->ep, &pair->cq->fid, FI_TRANSMIT | FI_RECV));
	CHECK(fi_enable(pair->ep));
	CHECK(fi_getname(&pair->ep->fid, name, &length));
	meet_swap(name, sizeof(name));
	if (fi_av_insert(pair->av, name, 1, &pair->peer, 0, NULL) != 1)
		errx(EXIT_FAILURE, "fi_av_insert refused the peer's address");
}

void pair_close(struct pair *pair)
{
	pair_barrier(pair);
	CHECK(fi_close(&pair->ep->fid));
	CHECK(fi_close(&pair->cq->fid));
	CHECK(fi_close(&pair->av->fid));
	CHECK(fi_close(&pair->domain->fid));
	CHECK(fi_close(&pair->fabric->fid));
	fi_freeinfo(pair->info);
}

void pair_wait(struct pair *pair)
{
	struct fi_cq_err_entry error = {0};
	struct fi_cq_entry entry;
	ssize_t status;

	do
		status = fi_cq_read(pair->cq, &entry, 1);
	while (status == -FI_EAGAIN);
	if (status == -FI_EAVAIL && fi_cq_readerr(pair->cq, &error, 0) == 1)
		errx(EXIT_FAILURE, "%s: %s", fi_strerror(error.err),
		     fi_cq_strerror(pair->cq, error.prov_errno, error.err_data,
				    NULL, 0));
	pair_check("fi_cq_read", status);
}

void pair_barrier(struct pair *pair)
{
	for (int turn = 0; turn < 2; turn++) {
		if (turn == meet_rank)
			POST(pair, fi_send(pair->ep, NULL, 0, NULL, pair->peer,
					   NULL));
		else
			POST(pair, fi_recv(pair->ep, NULL, 0, NULL, pair->peer,
					   NULL));
		pair_wait(pair);
	}
}

void *pair_upload(const struct pair *pair, const void *host, size_t size)
{
	void *memory = pair->device->alloc(size);

	if (!memory || pair->device->copy(memory, host, size))
		errx(EXIT_FAILURE, "cannot fill %zu bytes of %s memory", size,
		     pair->device->name);
	return memory;
}

void pair_compare(const struct pair *pair, const void *memory,
		  const void *expected, size_t size)
{
	const char *wanted = expected;
	char *found = allocate(size);
	size_t at = 0;

	if (pair->device->copy(found, memory, size))
		errx(EXIT_FAILURE, "cannot read %s memory", pair->device->name);
	if (memcmp(found, wanted, size) != 0) {
		while (found[at] == wanted[at])
			at++;
		errx(EXIT_FAILURE, "process %d: byte %zu of %zu is wrong",
		     meet_rank, at, size);
	}
	free(found);
}

void pair_report(const struct pair *pair, size_t size, double duration,
		 size_t copies)
{
	void *zeros = allocate(size);
	void *from = pair_upload(pair, zeros, size);
	void *to = pair_upload(pair, zeros, size);
	double start = 0;

	for (size_t i = 0; i <= copies; i++) {
		if (pair->device->copy(to, from, size))
			errx(EXIT_FAILURE, "cannot copy %s memory",
			     pair->device->name);
		if (i == 0)
			start = seconds();
	}
	printf("%zu bytes of %s memory correct, %.2f GB/s (plain copy %.2f)\n",
	       size, pair->device->name, (double)size / duration / 1e9,
	       (double)copies * (double)size / (seconds() - start) / 1e9);
	pair->device->free(from);
	pair->device->free(to);
	free(zeros);
}

void *allocate(size_t size)
{
	void *memory = calloc(1, size);

	if (!memory)
		err(EXIT_FAILURE, "allocating %zu bytes", size);
	return memory;
}

double seconds(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

size_t parse_number(const char *option, const char *text, size_t most)
{
	char *end;
	unsigned long long value = strtoull(text, &end, 10);

	if (!isdigit((unsigned char)*text) || *end || !value || value > most)
		errx(EXIT_USAGE, "--%s takes a number from 1 to %zu, not '%s'",
		     option, most, text);
	return value;
}

const struct device *parse_device(const char *text)
{
	const struct device *device = device_find(text);

	if (!device)
		errx(EXIT_USAGE, "--memory takes " DEVICE_NAMES ", not '%s'",
		     text);
	return device;
}
