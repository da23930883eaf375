/* Connections of the shm transport, on the mock core. */
#ifndef SHM_FIXTURE_H
#define SHM_FIXTURE_H

#include "mock/core.h"
#include "shm.h"

struct pair {
	struct weft_peer a, b;
};

struct weft_iface *mock_open(void);
/* A NULL `iface` gives the peer one of its own. */
void mock_prepare(struct weft_peer *peer, struct weft_iface *iface,
		  struct weft_offer *offer);
/* Closes the offer's descriptors, as the core does. */
int mock_connect(struct weft_peer *peer, struct weft_offer *offer);
void mock_close_offer(struct weft_offer *offer);
void mock_close(struct weft_peer *peer);

/* Both ends are in this process.  `iface` is a's. */
void pair_open(struct pair *pair, struct weft_iface *iface);
void pair_close(struct pair *pair);
/* Exchanges frames until neither side fences, if membarrier works here. */
bool pair_relax(struct pair *pair);

/* Runs `body` in a child that is connected to `peer`. */
pid_t mock_fork(struct weft_peer *peer, struct weft_iface *iface,
		void (*body)(struct weft_peer *));
void mock_join(pid_t child);
void mock_kill(pid_t child);
/* Runs `body` in a child, which may impose limits on itself. */
void mock_isolate(void (*body)(void));
/* Other threads and processes cannot jump back into cmocka. */
void mock_abort_on_failure(bool on);
/* Skips the test where process_vm_readv is denied. */
void mock_need_copying(void);
/* Has this process's calls of a system call fail from now on. */
void mock_deny(int call, int error);

/* Sends until there is no room, and returns how many frames went. */
uint64_t mock_flood(struct weft_peer *peer, size_t length);
/* Polls until nothing is ready. */
void mock_drain(struct weft_peer *peer);
/* Polls, finding nothing, for long enough that idle rings are parked. */
void mock_idle(struct weft_iface *iface);

/* Both ends call it, in different threads or processes.  They send each other
 * frames of all lengths, and sleep on the doorbell when they can do nothing. */
void mock_converse(struct weft_peer *peer);

int run_cma_tests(void);
int run_placement_tests(void);
int run_limit_tests(void);
int run_malformed_tests(void);
int run_plan_tests(void);
int run_pool_tests(void);
int run_ring_tests(void);
int run_wake_tests(void);

/* As shm_unpack makes it before any revocation. */
#define MOCK_FIRST_KEY ((struct weft_key *)1)

#endif
