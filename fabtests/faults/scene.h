/* What the fault cases do before and after the fault. */
#ifndef FAULTS_SCENE_H
#define FAULTS_SCENE_H

#include "../conformance/common.h"
#include "process.h"

#define ALL_CAPS (FI_TAGGED | FI_RMA | FI_ATOMIC | FI_DIRECTED_RECV)

/* The promised bound on noticing a death, in seconds. */
#define PROMPTLY 2.0

/* Each process has one slice of every region to itself. */
#define SLICE (512 * KIB)

enum {
	WORK_TAG = 2000
};

enum role {
	SURVIVOR,
	VICTIM,
	BYSTANDER,
};

struct scene {
	struct node *node;
	struct region *region;
};

/* One operation of every kind and size, all waiting on one peer. */
struct work {
	struct op *ops[8];
};

/* Collective.  Nobody has met anybody yet. */
struct scene scene_start(void);
struct scene scene_around(struct node *node);

/* Both of a pair call it: checked traffic of every kind, often enough for rkeys
 * to be cached. */
void scene_exercise(const struct scene *scene, int peer);

struct work work_post(const struct scene *scene, int peer);
/* Collective: `dialler` posts work, and the victim stops as soon as it has sent
 * that message of the handshake. */
struct work work_halt_handshake(const struct scene *scene, int dialler,
				int cm_msg);
/* The peer's part in the work. */
void work_serve(const struct scene *scene, int peer);
void work_succeeds(const struct work *work);
/* Its buffers. */
void work_clear(const struct work *work);
void work_check_blank(const struct work *work);
/* Within `seconds`.  With `rkey_cached`, one-sided operations may have
 * succeeded without the peer.  Afterwards every post must be accepted, and
 * fail. */
void work_fails(const struct work *work, double seconds, bool rkey_cached);

/* Checks that an operation fails, and that its text has `cause` in it. */
void expect_failure(struct op *op, const char *cause);

/* Collects completions until one of the node's counts of loss reaches `least`.
 */
void await_loss(struct node *node, const uint64_t *count, uint64_t least);

bool is_connected(struct node *node, int rank);
void await_disconnection(struct node *node, int rank);

/* Polls until killed. */
noreturn void await_death(struct node *node);

/* Collective: a loopback port that rank 0 keeps from others, not listening. */
const char *reserve_service(void);
/* Makes that port `rank`'s address. */
void insert_service(struct node *node, int rank, const char *service);

bool transport_is(const char *name);
bool transport_is_tcp(void);

#endif
