/*
 * As it loads, UCX takes signal handlers and patches mmap, brk and their kin in
 * the C library, unless its configuration forbids it.  This library is linked
 * to be initialised first, and hands UCX a configuration file that does.  The
 * environment, which other threads may be using, stays as it is, and the user's
 * variables take precedence over the file.
 */
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

/* Newer versions of this header use the keyword of GNU C. */
#define asm __asm__
#include <ucs/config/parser.h>

__attribute__((constructor)) static void restrain(void)
{
	int fd = memfd_create("ucx.conf", MFD_CLOEXEC);
	char name[16];

	if (fd < 0)
		return;
	dprintf(fd, "UCX_HANDLE_ERRORS=none\nUCX_DEBUG_SIGNO=0\n%s",
		getenv("UCX_RCACHE_ENABLE") ? "" : "UCX_MEM_EVENTS=n\n");
	snprintf(name, sizeof(name), "%d", fd);
	ucs_config_parse_config_file("/proc/self/fd", name, 1);
	close(fd);
}
