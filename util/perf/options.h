#ifndef WEFT_PERF_OPTIONS_H
#define WEFT_PERF_OPTIONS_H

#include <stdbool.h>

#include <rdma/fabric.h>

#include "parse.h"
#include "placement.h"

enum {
	PROVIDERS_MAX = 8,
	THREADS_MAX = 64
};

enum format {
	FORMAT_TABLE,
	FORMAT_CSV,
	FORMAT_JSON
};

struct options {
	struct words providers; /* the last is the baseline */
	struct numbers tests;	/* indices into tests[] */
	struct numbers sizes;	/* none: each test's own */
	bool compare;
	enum format format;

	size_t samples;
	double sample_ns;
	size_t iterations; /* 0: as many as fill sample_ns */
	enum placement placement;
	double placement_limits[2];

	size_t window;
	size_t lone_window; /* of window and both-ways; never the greater */
	size_t rotation;
	size_t posted;
	size_t peers;
	const char *peer_transport;
	size_t threads;
	bool weft_memory;
	bool passive;
	bool rewrite;
	double busy_ns; /* between a busy target's polls; 0 if it is not busy */
	enum fi_threading threading;

	struct numbers cpus;
	const char *listen;
	const char *connect;
	double timeout_ns;
};

extern struct options options;

void options_parse(int argc, char **argv);
/* Makes the server follow the client's command line. */
void options_share(int argc, char **argv);

#endif
