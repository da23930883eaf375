#include "common.h"

#include <fcntl.h>
#include <link.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mount.h>
#include <unistd.h>

static const char *network(void)
{
	const char *kind = getenv("WEFT_TEST_NETWORK");

	if (!kind)
		test_skip("this case runs under two-hosts");
	return kind;
}

void enter_host(int host)
{
	char path[32];
	int fd;

	network();
	snprintf(path, sizeof(path), "/run/netns/host-%d", host);
	fd = open(path, O_RDONLY | O_CLOEXEC);
	OK(setns(fd, CLONE_NEWNET));
	close(fd);
	/* UCX finds interfaces in /sys, which shows those of its mounter. */
	OK(unshare(CLONE_NEWNS));
	OK(mount("none", "/", NULL, MS_REC | MS_SLAVE, NULL));
	OK(mount("none", "/sys", "sysfs", MS_RDONLY, NULL));
	unsetenv("FI_WEFT_IFACE");
	unsetenv("UCX_NET_DEVICES");
}

const char *host_address(int host)
{
	if (!strcmp(network(), "ipv6"))
		return host == 1 ? "2001:db8::1" : "2001:db8::2";
	return host == 1 ? "192.0.2.1" : "192.0.2.2";
}

const char *remote_transport(void)
{
	return strstr(getenv("FI_WEFT_TRANSPORT") ?: "", "ucx") ? "ucx" : "tcp";
}

void exchange(struct node *node, size_t size)
{
	struct op *sends[JOB_MAX], *receives[JOB_MAX];
	const int count = job_size;

	test_note("%zu bytes", size);
	for (int peer = 0; peer < count; peer++) {
		receives[peer] = POST(node, OP_TRECV, .tag = peer,
				      .buf = buffer_new(size), .len = size);
		sends[peer] = POST(
			node, OP_TSEND, .peer = peer, .tag = job_rank,
			.buf = buffer_filled(size, job_rank * JOB_MAX + peer),
			.len = size);
	}
	for (int peer = 0; peer < count; peer++) {
		WAIT(sends[peer]);
		buffer_check(WAIT(receives[peer])->buf, size,
			     peer * JOB_MAX + job_rank);
	}
	job_barrier();
}

void finish(struct node *node)
{
	job_barrier();
	test_close(&node->ep->fid);
}

uint64_t sends_by(const char *transport)
{
	char key[64];
	int length =
		snprintf(key, sizeof(key), "transport=%s sends=", transport);
	const char *found = strstr(stats_lines(), key);

	return found ? strtoull(found + length, NULL, 10) : 0;
}

static int has_name(struct dl_phdr_info *object, size_t size, void *library)
{
	return strstr(object->dlpi_name, library) != NULL;
}

bool is_loaded(const char *library)
{
	return dl_iterate_phdr(has_name, (void *)library);
}
