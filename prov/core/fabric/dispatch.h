/* The tables through which the folders below reach those above them. */
#ifndef WEFT_FABRIC_DISPATCH_H
#define WEFT_FABRIC_DISPATCH_H

#include "ep/ep.h"

/* The core's services to transports.  It passes each frame to its handler. */
extern const struct weft_host weft_host;
/* For weft_ep.protocols. */
extern const struct weft_protocol *const weft_protocols[];

#endif
