/*
 * As it loads, UCX takes signal handlers and patches mmap, brk and their kin in
 * the C library, unless the environment forbids it.  This library is linked to
 * be initialised first, and until the core's first call it shows UCX an
 * environment that does.  It swaps the whole array because setenv may free one
 * that another thread is reading.
 */
#include <stdlib.h>
#include <unistd.h>

#include "ucx.h"

static const struct {
	const char *unless[2], *entry;
} restraints[] = {
	{{"UCX_HANDLE_ERRORS"}, "UCX_HANDLE_ERRORS=none"},
	{{"UCX_DEBUG_SIGNO"}, "UCX_DEBUG_SIGNO=0"},
	{{"UCX_MEM_EVENTS", "UCX_RCACHE_ENABLE"}, "UCX_MEM_EVENTS=n"},
};

enum {
	RESTRAINTS = sizeof(restraints) / sizeof(*restraints)
};

static char **original, **restrained; /* never freed: it may have readers */

__attribute__((constructor)) static void restrain(void)
{
	size_t count = 0;

	while (environ && environ[count])
		count++;
	restrained = calloc(count + RESTRAINTS + 1, sizeof(*restrained));
	if (!restrained)
		return;
	for (size_t i = 0; i < count; i++)
		restrained[i] = environ[i];
	for (size_t i = 0; i < RESTRAINTS; i++) {
		const char *const *unless = restraints[i].unless;

		if (!getenv(unless[0]) && !(unless[1] && getenv(unless[1])))
			restrained[count++] = (char *)restraints[i].entry;
	}
	original = environ;
	environ = restrained;
}

void ucx_load_finish(void)
{
	if (environ == restrained)
		environ = original;
}
