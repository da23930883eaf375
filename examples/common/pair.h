/* Two processes with an endpoint each.  Any failure ends the program. */
#ifndef PAIR_H
#define PAIR_H

#include <rdma/fi_errno.h>

#include "device.h"

enum {
	EXIT_USAGE = 2,
	EXIT_SKIP = 77
};

struct pair {
	const struct device *device;
	struct fi_info *info;
	struct fid_fabric *fabric;
	struct fid_domain *domain;
	struct fid_av *av;
	struct fid_cq *cq;
	struct fid_ep *ep;
	fi_addr_t peer;
};

/* How the processes meet: meet.c, or the program's own. */
extern int meet_rank;
void meet_start(void);
/* Once: gives `size` bytes to the other process, and gets its own back. */
void meet_swap(void *bytes, size_t size);
/* Returns the program's exit status. */
int meet_finish(void);

void pair_open(struct pair *pair, const struct device *device, uint64_t caps);
void pair_close(struct pair *pair);
/* Waits for one completion. */
void pair_wait(struct pair *pair);
/* Waits for the other process, and serves its requests meanwhile. */
void pair_barrier(struct pair *pair);

void pair_check(const char *call, ssize_t status);
#define CHECK(call) pair_check(#call, call)
/* Whether a call must be made again. */
bool pair_retry(struct pair *pair, const char *call, ssize_t status);
#define POST(pair, call)                                                       \
	do {                                                                   \
	} while (pair_retry(pair, #call, call))

/* New memory on the device, with a copy of `host`. */
void *pair_upload(const struct pair *pair, const void *host, size_t size);
/* Fails unless the device's `memory` equals `expected`. */
void pair_compare(const struct pair *pair, const void *memory,
		  const void *expected, size_t size);

/* Prints the rate of a transfer, beside that of a copy within the device. */
void pair_report(const struct pair *pair, size_t size, double duration,
		 size_t copies);

void *allocate(size_t size);
double seconds(void);
size_t parse_number(const char *option, const char *text, size_t most);
const struct device *parse_device(const char *text);

#endif
