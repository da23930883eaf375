/* Calling fi_getinfo, and reading what Weft logs meanwhile. */
#ifndef GETINFO_ASK_H
#define GETINFO_ASK_H

#include "harness.h"

/* libfabric 2 deprecates these names. */
enum {
	MR_BASIC = 1 << 0,
	MR_SCALABLE = 1 << 1,
};

struct question {
	struct fi_info *hints;
	uint32_t version; /* zero, or newer than the library: the library's */
	const char *node, *service;
	uint64_t flags;
};

struct fi_info *blank_hints(void);
/* Fails unless every answer is Weft's own, and nothing is logged. */
struct fi_info *granted(const struct question *question);
/* Fails unless the answer is -FI_ENODATA and the log holds `reason`. */
void refused(const char *reason, const struct question *question);
/* Whether the log of the latest question holds `text`. */
bool logged(const char *text);

/* FI_HMEM if this machine has a GPU, or the stand-in for one.  Else 0. */
uint64_t hmem(void);

#define GRANTED(...)                                                           \
	(test_reach(__FILE__, __LINE__),                                       \
	 granted(&(struct question){.hints = __VA_ARGS__}))
#define REFUSED(reason, ...)                                                   \
	(test_reach(__FILE__, __LINE__),                                       \
	 refused(reason, &(struct question){.hints = __VA_ARGS__}))

/* Hints with one field set. */
#define WITH(field, value)                                                     \
	({                                                                     \
		struct fi_info *hints_ = blank_hints();                        \
		hints_->field = (value);                                       \
		hints_;                                                        \
	})

/* Opens an endpoint from an answer, and has it reach itself by every kind of
 * operation that the answer offers. */
struct node *exercise(struct fi_info *info);

#endif
