/* fi_nic(3). */
#ifndef WEFT_FABRIC_NIC_H
#define WEFT_FABRIC_NIC_H

#include "transport/nic.h"

/* fi_freeinfo frees it.  NULL without memory.  `offered` says that the
 * application was offered this NIC among others, and did not ask for it. */
struct fid_nic *weft_fid_nic_create(const struct weft_nic *nic, bool offered);
/* False for NULL, and for one that is not ours. */
bool weft_fid_nic_was_offered(const struct fid_nic *fid);
/* Whether `nic` has the name, PCI address and link address that `hint` gives.
 */
bool weft_fid_nic_matches(const struct fid_nic *hint,
			  const struct weft_nic *nic);

#endif
