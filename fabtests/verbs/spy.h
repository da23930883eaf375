/*
 * Stands between the transport and libibverbs, in a program that exports its
 * symbols.  It records what is asked, and can make the device claim more.
 */
#ifndef VERBS_SPY_H
#define VERBS_SPY_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

#include <infiniband/verbs.h>

enum {
	SPY_LOG_SIZE = 64,
	SPY_MELLANOX = 0x2c9,
	SPY_SOFT_ROCE = 0xffffff,
};

struct spy_request {
	enum ibv_wr_opcode opcode;
	unsigned int flags;
	uint32_t length;
	uint64_t remote;
};

struct spy {
	/* What it has seen. */
	atomic_int doorbells; /* calls of ibv_post_send */
	atomic_int requests, reads;
	struct spy_request log[SPY_LOG_SIZE]; /* the first requests */
	atomic_int registrations;
	unsigned int access; /* of the last */
	struct {
		int fd;
		uint64_t offset;
	} dmabuf;
	atomic_int queue_pairs, most_queue_pairs, queue_pairs_made;
	int pkey_index;

	/* What the devices opened from now on claim, where it is not zero. */
	const uint16_t *pkeys;
	int pkey_count;
	uint32_t vendor_id;
	uint32_t max_msg_sz;
	uint32_t on_demand; /* IBV_ODP_SUPPORT_* */

	bool port_is_down;
	int port_event;	    /* the port whose IBV_EVENT_PORT_ERR is read next */
	uint32_t immediate; /* if not zero, it replaces that of every request */
};

extern struct spy spy;

/* Starts the counts of doorbells, requests and registrations again. */
void spy_forget(void);
/* Soft-RoCE's count of "receiver not ready", over its devices; -1 without it.
 */
long spy_not_ready_count(void);

#endif
