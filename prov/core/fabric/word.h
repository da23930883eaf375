/* The two commonest one-sided calls, where they are one access to mapped memory
 * or one more frame in a run.  Anything else jumps to a general form. */
#ifndef WEFT_FABRIC_WORD_H
#define WEFT_FABRIC_WORD_H

#include <rdma/fi_atomic.h>

typedef ssize_t weft_inject_call(struct fid_ep *fid, const void *bytes,
				 size_t length, fi_addr_t to, uint64_t address,
				 uint64_t key);
typedef ssize_t weft_fetch_call(struct fid_ep *fid, const void *operand,
				size_t count, void *desc, void *result,
				void *result_desc, fi_addr_t to,
				uint64_t address, uint64_t key,
				enum fi_datatype type, enum fi_op op,
				void *context);

weft_inject_call weft_word_inject;
weft_fetch_call weft_word_fetch;

/* In rma.c and atomic.c. */
weft_inject_call weft_rma_inject;
weft_fetch_call weft_atomic_fetch;

#endif
