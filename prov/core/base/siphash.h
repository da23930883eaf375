/* SipHash-2-4, by Aumasson and Bernstein: its result does not betray its key.
 */
#ifndef WEFT_BASE_SIPHASH_H
#define WEFT_BASE_SIPHASH_H

#include "base/common.h"

/* Of the empty message. */
uint64_t weft_siphash(const uint64_t key[2]);

#endif
