/* FI_WEFT_KIND_OPS. */
#include "fabric/data.h"
#include "fabric/extension.h"

static int kind_add(struct fid_domain *domain, const struct fi_weft_kind *kind)
{
	return weft_kinds_add(weft_domain_kinds(domain), kind);
}

const struct fi_weft_kind_ops weft_ext_kind_ops = {
	.size = sizeof(struct fi_weft_kind_ops),
	.add = kind_add,
};
