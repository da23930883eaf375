/* Two interfaces of the ucx transport on the mock core, driven from one thread.
 * A side that is not polled is a stalled peer. */
#ifndef UCX_FIXTURE_H
#define UCX_FIXTURE_H

#include "mock/core.h"

extern struct weft_peer near, far;
/* What near and far are opened with.  NULL, unless a test sets them. */
extern struct weft_pd *domains[2];

void load_transport(const char *path);
struct weft_offer *offer_of(const struct weft_peer *side);
/* cmocka fixtures: near and far are prepared, or connected too. */
int prepare_pair(void **state);
int connect_pair(void **state);
int close_pair(void **state);

/* Connects one prepared side, and polls neither. */
void start_side(struct weft_peer *side, const struct weft_peer *other);
/* Prepares and connects both, but polls neither. */
void start_pair(void);
/* The same on the interfaces that they have, after disconnecting. */
void start_pair_again(void);
void close_side(struct weft_peer *side);
int poll_side(struct weft_peer *side);
void poll_both(void);
/* Polls both sides until the call that returned `ret` ends, and says how. */
int finish(int ret, struct weft_op *op);
/* Sends the side's next frame, which the receiver checks for order and
 * content.  False means retry. */
bool send_frame(struct weft_peer *side, size_t length);

#endif
