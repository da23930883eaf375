/* Copying between processes, and being refused. */
#include <errno.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "fixture.h"

enum {
	SIZE = (5 << 20) + 3,
	SMALL = 4096,
};

/* A child has its copy of these at the same addresses. */
static char source[SIZE], target[SIZE];

static int put(struct weft_peer *peer, size_t length)
{
	return shm_put(peer->conn,
		       &(struct weft_rma){.local = source,
					  .length = length,
					  .remote = (uintptr_t)target,
					  .key = MOCK_FIRST_KEY});
}

static int get(struct weft_peer *peer, size_t length)
{
	return shm_get(peer->conn,
		       &(struct weft_rma){.local = target,
					  .length = length,
					  .remote = (uintptr_t)target,
					  .key = MOCK_FIRST_KEY});
}

static int expose(struct weft_peer *peer, struct weft_packed_key *packed)
{
	struct weft_memory *memory;

	return shm_expose(peer->iface, target, SIZE, WEFT_ACCESS_WRITE, &memory,
			  packed, peer->why);
}

static void set_up(void)
{
	mock_need_copying();
	memset(source, 1, SMALL);
	memset(target, 0, SMALL);
	/* Yama would keep this process's children from writing to it. */
	prctl(PR_SET_PTRACER, getpid());
}

static void wait_to_be_killed(struct weft_peer *peer)
{
	pause();
}

static void put_and_get_reach_another_process(void **state)
{
	struct weft_peer peer;
	pid_t child;

	set_up();
	child = mock_fork(&peer, NULL, wait_to_be_killed);
	for (size_t at = 0; at + 1000 <= SIZE; at += 1000)
		mock_fill(source + at, 1000, at);
	assert_int_equal(put(&peer, SIZE), WEFT_DONE);
	assert_int_not_equal(memcmp(source, target, SMALL), 0);
	assert_int_equal(get(&peer, SIZE), WEFT_DONE);
	assert_int_equal(memcmp(source, target, SIZE), 0);
	mock_kill(child);
	assert_true(put(&peer, SMALL) < 0);
	mock_close(&peer);
}

static void keys_name_their_endpoint(void **state)
{
	struct weft_packed_key packed;
	struct weft_key *key;
	struct pair pair;

	set_up();
	pair_open(&pair, NULL);
	assert_int_equal(expose(&pair.b, &packed), 0);
	assert_int_equal(
		shm_unpack(pair.a.conn, packed.data, packed.length, &key), 0);
	assert_int_equal(
		shm_unpack(pair.b.conn, packed.data, packed.length, &key),
		-FI_EINVAL);
	assert_int_equal(shm_unpack(pair.a.conn, packed.data, 1, &key),
			 -FI_EINVAL);
	pair_close(&pair);
}

static void a_bad_address_is_no_denial(void **state)
{
	const struct weft_rma rma = {.local = source,
				     .length = 8,
				     .remote = 8,
				     .key = MOCK_FIRST_KEY};
	struct pair pair;

	set_up();
	pair_open(&pair, NULL);
	assert_int_equal(shm_put(pair.a.conn, &rma), -EFAULT);
	assert_int_equal(shm_get(pair.a.conn, &rma), -EFAULT);
	assert_int_equal(put(&pair.a, SMALL), WEFT_DONE);
	pair_close(&pair);
}

/* The first is how a peer in another PID namespace looks. */
static void an_unproved_pid_is_never_written_to(void **state)
{
	set_up();
	for (int wrong_cookie = 0; wrong_cookie < 2; wrong_cookie++) {
		struct weft_offer offer;
		struct weft_peer self;

		mock_prepare(&self, NULL, &offer);
		offer.pid *= wrong_cookie;
		offer.data[offsetof(struct shm_offer, cookie)] ^= wrong_cookie;
		assert_int_equal(mock_connect(&self, &offer), 0);
		assert_int_equal(put(&self, SMALL), -FI_EPERM);
		assert_int_equal(target[0], 0);
		assert_int_equal(shm_plan(self.conn, SIZE), WEFT_BULK_FRAMES);
		assert_int_equal(mock_send(&self, SHM_CHUNK), WEFT_DONE);
		assert_int_equal(shm_poll(self.iface), 1);
		mock_close(&self);
	}
}

static void deny_copying(int error, bool midway)
{
	struct weft_packed_key packed;
	struct weft_key *key;
	struct pair pair;

	mock_set_text("shm_bulk", "copy");
	pair_open(&pair, NULL);
	assert_int_equal(expose(&pair.b, &packed), 0);
	if (midway) {
		assert_int_equal(shm_plan(pair.b.conn, SIZE), WEFT_BULK_SPLIT);
		assert_int_equal(put(&pair.a, SMALL), WEFT_DONE);
	}
	mock_deny(SYS_process_vm_readv, error);
	mock_deny(SYS_process_vm_writev, error);
	assert_int_equal(put(&pair.a, SMALL), -FI_EPERM);
	assert_int_equal(
		shm_unpack(pair.a.conn, packed.data, packed.length, &key),
		-FI_EPERM);
	assert_int_equal(expose(&pair.a, &packed), -FI_EPERM);
	assert_int_equal(shm_plan(pair.a.conn, SIZE), WEFT_BULK_FRAMES);
	assert_int_equal(shm_plan(pair.b.conn, SIZE), WEFT_BULK_FRAMES);
	assert_int_equal(pair.a.failure, 0);
}

static void deny_at_once(void)
{
	deny_copying(ENOSYS, false);
}

static void deny_midway(void)
{
	deny_copying(EPERM, true);
}

static void a_denial_is_remembered_on_both_sides(void **state)
{
	set_up();
	mock_isolate(deny_at_once);
	mock_isolate(deny_midway);
}

static void nothing_crosses_after_disconnect(void **state)
{
	struct pair pair;

	set_up();
	pair_open(&pair, NULL);
	mock_disconnect(&pair.b);
	assert_int_equal(put(&pair.a, SMALL), -FI_ECONNRESET);
	assert_int_equal(target[0], 0);
	assert_int_equal(get(&pair.a, SMALL), -FI_ECONNRESET);
	pair_close(&pair);
}

static void a_revoked_key_is_refused_and_a_new_one_works(void **state)
{
	struct weft_rma rma = {
		.local = source, .length = SMALL, .remote = (uintptr_t)target};
	struct weft_packed_key packed;
	struct pair pair;

	set_up();
	pair_open(&pair, NULL);
	assert_int_equal(shm_revoke(pair.b.conn, NULL), WEFT_DONE);
	assert_true(put(&pair.a, SMALL) < 0);
	assert_true(get(&pair.a, SMALL) < 0);
	assert_int_equal(target[0], 0);
	assert_int_equal(expose(&pair.b, &packed), 0);
	assert_int_equal(
		shm_unpack(pair.a.conn, packed.data, packed.length, &rma.key),
		0);
	assert_int_equal(shm_put(pair.a.conn, &rma), WEFT_DONE);
	assert_int_equal(target[0], 1);
	pair_close(&pair);
}

static struct weft_key *key_to(struct pair *pair, char *base,
			       struct weft_memory **memory)
{
	struct weft_packed_key packed;
	struct weft_key *key;

	assert_int_equal(shm_expose(pair->b.iface, base, 1, WEFT_ACCESS_WRITE,
				    memory, &packed, pair->b.why),
			 0);
	assert_int_equal(
		shm_unpack(pair->a.conn, packed.data, packed.length, &key), 0);
	return key;
}

static void revoking_a_key_leaves_others_good(void **state)
{
	struct weft_rma rma = {
		.local = source, .length = 1, .remote = (uintptr_t)target};
	struct weft_memory *memory;
	struct pair pair;

	set_up();
	pair_open(&pair, NULL);
	rma.key = key_to(&pair, target, &memory);
	key_to(&pair, target + 1, &memory);
	assert_int_equal(shm_revoke(pair.b.conn, memory), WEFT_DONE);
	assert_int_equal(shm_put(pair.a.conn, &rma), WEFT_DONE);
	key_to(&pair, target, &memory);
	assert_int_equal(shm_revoke(pair.b.conn, memory), WEFT_DONE);
	assert_true(shm_put(pair.a.conn, &rma) < 0);
	pair_close(&pair);
}

static void put_under_a_debugger(struct weft_peer *peer)
{
	assert_int_equal(ptrace(PTRACE_TRACEME, 0, NULL, NULL), 0);
	raise(SIGSTOP);
	assert_int_equal(put(peer, SMALL), -FI_ECONNRESET);
}

/* Returns with the child stopped on its way into process_vm_writev. */
static pid_t stop_a_writer(struct weft_peer *peer)
{
	pid_t child;
	int status;

	set_up();
	child = mock_fork(peer, NULL, put_under_a_debugger);
	for (;;) {
		assert_int_equal(waitpid(child, &status, 0), child);
		assert_true(WIFSTOPPED(status));
		if (peer->conn->in->write.busy)
			return child;
		assert_int_equal(ptrace(PTRACE_SYSCALL, child, NULL, NULL), 0);
	}
}

static void a_stopped_writer_writes_nothing_when_it_resumes(void **state)
{
	struct weft_peer peer;
	pid_t child = stop_a_writer(&peer);

	mock_disconnect(&peer);
	assert_int_equal(ptrace(PTRACE_DETACH, child, NULL, NULL), 0);
	mock_join(child);
	assert_int_equal(target[0], 0);
	mock_close(&peer);
}

static void a_dead_writer_is_known_before_it_is_reaped(void **state)
{
	struct weft_peer peer;
	pid_t child = stop_a_writer(&peer);
	siginfo_t end;

	assert_false(shm_cma_peer_is_gone(peer.conn));
	kill(child, SIGKILL);
	assert_int_equal(waitid(P_PID, (id_t)child, &end, WEXITED | WNOWAIT),
			 0);
	assert_true(shm_cma_peer_is_gone(peer.conn));
	mock_close(&peer);
	mock_kill(child);
}

int run_cma_tests(void)
{
	const struct CMUnitTest cross[] = {
		cmocka_unit_test(put_and_get_reach_another_process),
		cmocka_unit_test(keys_name_their_endpoint),
		cmocka_unit_test(a_bad_address_is_no_denial),
		cmocka_unit_test(an_unproved_pid_is_never_written_to),
		cmocka_unit_test(a_denial_is_remembered_on_both_sides),
		cmocka_unit_test(nothing_crosses_after_disconnect),
		cmocka_unit_test(a_revoked_key_is_refused_and_a_new_one_works),
		cmocka_unit_test(revoking_a_key_leaves_others_good),
		cmocka_unit_test(
			a_stopped_writer_writes_nothing_when_it_resumes),
		cmocka_unit_test(a_dead_writer_is_known_before_it_is_reaped),
	};

	return cmocka_run_group_tests(cross, NULL, NULL);
}
