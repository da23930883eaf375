/* A transport for the handshake's fuzzer, which works or fails as the script
 * says, and checks that it is called by the rules. */
#ifndef FUZZ_MOODY_H
#define FUZZ_MOODY_H

#include "base/log.h"
#include "ep/handshake.h"
#include "input.h"

extern struct input script;

bool one_in(unsigned int chances);
void maybe_fail(struct weft_peer *peer);
/* Number 1 adopts the socket, and number 2 dials. */
struct weft_transport_ops moody_transport(size_t number);

/* The fuzzer supplies it: a greeting, right or wrong. */
struct weft_hello some_hello(void);

#endif
