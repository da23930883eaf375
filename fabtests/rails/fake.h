/*
 * A transport for the rails layer to wrap, in one process.  It refuses calls
 * and delays packets at random.  A NIC that is cut keeps its packets back, and
 * may let them land much later.
 */
#ifndef RAILS_FAKE_H
#define RAILS_FAKE_H

#include "base/common.h"

enum {
	FAKE_NO_GPU = 2 /* the NIC that cannot register device memory */
};

extern const struct weft_transport_ops fake_ops;
/* Whether a put completes at once, and only a flush shows that it has landed.
 */
extern bool fake_needs_flush;
/* Bytes by which each NIC's offer is longer than it need be. */
extern size_t fake_padding;

void fake_reset(unsigned int seed);
unsigned int fake_random(unsigned int bound);
/* One end of each connection on the NIC called fakeN hears of it, or both. */
void fake_cut(int nic);
/* Delivers a frame on the first connection that was prepared on that NIC. */
void fake_forge(int nic, struct weft_header header, size_t length);
size_t fake_bytes_put(int nic);
/* Calls of put_data that it has taken. */
size_t fake_notices(void);
/* Connections, keys and registrations. */
int fake_objects(void);

#endif
