/* Allocating and copying memory of several kinds, as an application would. */
#ifndef DEVICE_H
#define DEVICE_H

#include <stdbool.h>

#include <weft/fi_ext_weft.h>

#define DEVICE_NAMES "host, cuda, ve or opaque"

struct device {
	const char *name;
	uint64_t caps; /* for the hints */
	/* If set, add it to each domain. */
	const struct fi_weft_kind *kind;

	/* Once in each process, after any fork.  Returns NULL, or why the
	 * device cannot be used. */
	const char *(*start)(void);
	void *(*alloc)(size_t size);
	void (*free)(void *memory);
	/* In either direction.  Returns 0 once the bytes are in place. */
	int (*copy)(void *to, const void *from, size_t size);
};

extern const struct device device_host, device_cuda, device_ve;
/* A kind of the application's own, whose pointers the CPU cannot follow. */
extern const struct device device_opaque;

/* NULL if there is none of that name. */
const struct device *device_find(const char *name);
/* Adds device->kind, if any.  Returns 0 or a negative code. */
int device_attach(const struct device *device, struct fid_domain *domain);

#endif
