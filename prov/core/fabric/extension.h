/* The tables of weft/fi_ext_weft.h. */
#ifndef WEFT_FABRIC_EXTENSION_H
#define WEFT_FABRIC_EXTENSION_H

#include <weft/fi_ext_weft.h>

#include "base/common.h"

extern const struct fi_weft_domain_ops weft_ext_domain_ops;
extern const struct fi_weft_ep_ops weft_ext_ep_ops;
extern const struct fi_weft_kind_ops weft_ext_kind_ops;
extern const struct fi_weft_layout_ops weft_ext_layout_ops;

/* fi_ops.ops_open of domains and endpoints. */
int weft_extension_open(struct fid *fid, const char *name, uint64_t flags,
			void **ops, void *context);

#endif
