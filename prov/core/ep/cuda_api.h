/* FI_OPT_CUDA_API_PERMITTED: a data path that never calls the CUDA driver. */
#ifndef WEFT_EP_CUDA_API_H
#define WEFT_EP_CUDA_API_H

#include "ep/registration.h"

/* For the whole domain, and for good.  -FI_EOPNOTSUPP unless every device
 * buffer will lie in a region that a NIC can reach. */
int weft_cuda_api_forbid(struct weft_domain *domain);
/* After that, refuses a new region that the NIC cannot reach.  It is in the
 * registrar, and no transfer uses it yet. */
int weft_cuda_api_admit(struct weft_mr *mr);

#endif
