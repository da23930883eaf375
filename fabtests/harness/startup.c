/*
 * As libfabric starts, its verbs provider reads all the kernel's symbols to
 * look for GPU drivers.  That takes longer than most cases, in every process of
 * each, and Weft has no use for the answer.
 */
#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

/* The header would rename a function called fopen to fopen64. */
FILE *open_all_but_symbols(const char *path, const char *mode) __asm__("fopen");

FILE *open_all_but_symbols(const char *path, const char *mode)
{
	FILE *(*next)(const char *, const char *) = dlsym(RTLD_NEXT, "fopen");

	return next(strcmp(path, "/proc/kallsyms") ? path : "/dev/null", mode);
}
