/* The core's services to transports. */
#ifndef WEFT_PROTOCOL_HOST_H
#define WEFT_PROTOCOL_HOST_H

#include "base/common.h"

extern const struct weft_host weft_host;

#endif
