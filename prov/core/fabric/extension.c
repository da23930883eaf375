#include "fabric/extension.h"

#include "base/log.h"
#include "fabric/domain.h"

static const struct {
	size_t class;
	const char *name;
	const void *ops;
} tables[] = {
	{FI_CLASS_DOMAIN, FI_WEFT_DOMAIN_OPS, &weft_ext_domain_ops},
	{FI_CLASS_DOMAIN, FI_WEFT_KIND_OPS, &weft_ext_kind_ops},
	{FI_CLASS_DOMAIN, FI_WEFT_LAYOUT_OPS, &weft_ext_layout_ops},
	{FI_CLASS_EP, FI_WEFT_EP_OPS, &weft_ext_ep_ops},
	{FI_CLASS_EP, FI_WEFT_LAYOUT_OPS, &weft_ext_layout_ops},
	{FI_CLASS_SRX_CTX, FI_WEFT_LAYOUT_OPS, &weft_ext_layout_ops},
};

/* A scalable endpoint and its contexts have an endpoint's extensions. */
static size_t class_of(const struct fid *fid)
{
	return fid->fclass == FI_CLASS_SEP || fid->fclass == FI_CLASS_TX_CTX ||
			       fid->fclass == FI_CLASS_RX_CTX
		       ? FI_CLASS_EP
		       : fid->fclass;
}

int weft_extension_open(struct fid *fid, const char *name, uint64_t flags,
			void **ops, void *context)
{
	if (!name || !ops)
		return -FI_EINVAL;
	for (size_t i = 0; i < weft_count(tables); i++) {
		if (tables[i].class != class_of(fid) ||
		    strcmp(tables[i].name, name) != 0)
			continue;
		if (!flags)
			*ops = (void *)tables[i].ops;
		return weft_check_flags(flags, 0, "fi_open_ops");
	}
	weft_inform("this object has no extension \"%s\"", name);
	return -FI_ENOSYS;
}
