/* What the transport takes from the process, and what it says when denied. */
#include <errno.h>
#include <glob.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "fixture.h"

static int count_descriptors(void)
{
	glob_t links;
	int count = 0;

	assert_int_equal(glob("/proc/self/fd/*", 0, NULL, &links), 0);
	for (size_t i = 0; i < links.gl_pathc; i++) {
		char file[64] = "";

		count += readlink(links.gl_pathv[i], file, sizeof(file) - 1) >
				 0 &&
			 strstr(file, "memfd:weft");
	}
	globfree(&links);
	return count;
}

static int count_mappings(void)
{
	FILE *maps = fopen("/proc/self/maps", "r");
	char line[512];
	int count = 0;

	assert_non_null(maps);
	while (fgets(line, sizeof(line), maps))
		count += !!strstr(line, "memfd:weft");
	fclose(maps);
	return count;
}

static void assert_nothing_is_held(void)
{
	assert_int_equal(count_descriptors(), 0);
	assert_int_equal(count_mappings(), 0);
}

static void peers_come_and_go_and_leave_nothing(void **state)
{
	struct weft_iface *hub = mock_open();
	struct pair pair;

	for (int i = 0; i < 100; i++) {
		pair_open(&pair, hub);
		/* One for each endpoint, and none for the connection. */
		assert_int_equal(count_descriptors(), 2);
		assert_int_equal(mock_send(&pair.a, SHM_CHUNK), WEFT_DONE);
		mock_close(i % 2 ? &pair.b : &pair.a);
		pair_close(&pair);
	}
	assert_int_equal(count_mappings(), 1);
	shm_iface_close(hub);
	assert_nothing_is_held();
}

static void a_forked_child_inherits_nothing(void **state)
{
	struct pair pair;

	pair_open(&pair, NULL);
	mock_isolate(assert_nothing_is_held);
	assert_int_equal(mock_send(&pair.a, 100), WEFT_DONE);
	assert_int_equal(shm_poll(pair.b.iface), 1);
	pair_close(&pair);
}

static void hit_limit(int resource, int status, const char *remedy)
{
	struct weft_transport_info info = {0};
	char why[3][WEFT_REASON_SIZE];
	struct weft_offer offer, unused;
	struct weft_iface *iface;
	struct weft_conn *conn;
	struct weft_peer peer;
	struct rlimit before;
	int ret[3];

	mock_prepare(&peer, NULL, &offer);
	getrlimit(resource, &before);
	setrlimit(resource, &(struct rlimit){1, before.rlim_max});
	ret[0] = shm_iface_open(NULL, 1, &info, &iface, why[0]);
	ret[1] = shm_prepare(peer.iface, &peer, &unused, &conn, why[1]);
	ret[2] = shm_connect(peer.conn, &offer, why[2]);
	setrlimit(resource, &before);
	/* Connecting takes only address space. */
	for (int i = 0; i < (resource == RLIMIT_AS ? 3 : 2); i++) {
		assert_int_equal(ret[i], status);
		assert_non_null(strstr(why[i], remedy));
	}
	mock_close_offer(&offer);
	mock_close(&peer);
	assert_nothing_is_held();
}

static void limits_are_named(void **state)
{
	hit_limit(RLIMIT_NOFILE, -FI_EMFILE, "ulimit -n");
	hit_limit(RLIMIT_FSIZE, -FI_ENOMEM, "ulimit -f");
	hit_limit(RLIMIT_AS, -FI_ENOMEM, "ulimit -v");
}

static void query_without_memfd(void)
{
	struct weft_transport_info info = {0};
	char why[WEFT_REASON_SIZE];

	mock_deny(SYS_memfd_create, ENOSYS);
	assert_int_equal(weft_transport.query(&mock_host, &info, why),
			 -FI_ENOSYS);
	assert_non_null(strstr(why, "memfd_create"));
}

static void a_kernel_without_memfd_is_reported(void **state)
{
	mock_isolate(query_without_memfd);
}

int run_limit_tests(void)
{
	const struct CMUnitTest limits[] = {
		cmocka_unit_test(peers_come_and_go_and_leave_nothing),
		cmocka_unit_test(a_forked_child_inherits_nothing),
		cmocka_unit_test(limits_are_named),
		cmocka_unit_test(a_kernel_without_memfd_is_reported),
	};

	return cmocka_run_group_tests(limits, NULL, NULL);
}
