/* What can be measured. */
#ifndef WEFT_PERF_TESTS_H
#define WEFT_PERF_TESTS_H

#include "bare.h"
#include "loops.h"

enum {
	VARIANTS_MAX = 7,
	BARE_LOOPS_MAX = 3
};

/* How a provider is set up.  A test's variants are sampled in turn. */
enum variant {
	VARIANT_PLAIN,
	VARIANT_POSTED,
	VARIANT_PEERS,
	VARIANT_CONNECTED,
	VARIANT_CONTEXT,
	VARIANT_DOMAINS, /* this and the rest have --threads threads */
	VARIANT_ENDPOINTS,
	VARIANT_CONTEXTS,
	VARIANT_SHARED,
	VARIANT_SHARED_RECEIVER,
};

enum metric {
	METRIC_ONE_WAY, /* an iteration is a round trip; half is reported */
	METRIC_ROUND_TRIP,
	METRIC_RATE,
	METRIC_BANDWIDTH,
	METRIC_BOTH_WAYS, /* bandwidth; an iteration is a message each way */
	METRIC_STARTUP,
};

enum destination {
	TO_FOLLOWER,
	TO_LEADER,
	TO_BOTH
};

/* The sends under way at once, in the tests that take --rewrite. */
enum flight {
	FLIGHT_NONE,
	FLIGHT_MESSAGE,
	FLIGHT_LONE_WINDOW,
	FLIGHT_TWO_WINDOWS,
};

enum target {
	TARGET_POLLS,
	TARGET_MAY_COMPUTE, /* with --busy */
	TARGET_SPINS,	    /* on its memory, in both processes */
};

struct test {
	const char *name;
	const char *summary;
	const char *sizes;
	lane_loop *loop;
	uint64_t caps;
	enum metric metric;
	enum destination destination;
	enum flight flight;
	enum target target;
	bool by_default;
	bool one_size; /* --sizes does not apply */
	bool rotating;
	/* Besides VARIANT_PLAIN, which ends the list. */
	enum variant variants[VARIANTS_MAX];
	const struct bare_loop *bare[BARE_LOOPS_MAX];
};

static inline bool test_has_threads(const struct test *test)
{
	return test->variants[0] >= VARIANT_DOMAINS;
}

/* Ends with a NULL name. */
extern const struct test tests[];
extern const char *const variant_names[];

#endif
