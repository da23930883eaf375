/*
 * A transport that reports WEFT_TRANSPORT_CUDA: shm, whose path is in
 * DIRECT_BASE, with a put and a get that see through the stand-in's device
 * pointers.  They fail while DIRECT_FAILS is set.
 */
#include <dlfcn.h>
#include <stdlib.h>

#include <weft/transport.h>

#include "stand_in.h"

/* The header declares the exported table constant. */
struct weft_transport_ops direct __asm__("weft_transport");

static const struct weft_transport_ops *shm;

static int direct_query(const struct weft_host *host,
			struct weft_transport_info *info, char *why)
{
	int ret = shm->query(host, info, why);

	info->flags |= WEFT_TRANSPORT_CUDA;
	return ret;
}

static struct weft_rma on_host(struct weft_rma rma)
{
	rma.local = (void *)((uintptr_t)rma.local & ~DEVICE_BIT);
	rma.remote &= ~DEVICE_BIT;
	return rma;
}

static int direct_expose(struct weft_iface *iface, void *base, size_t length,
			 unsigned int access, struct weft_memory **memory,
			 struct weft_packed_key *packed, char *why)
{
	return shm->expose(iface, (void *)((uintptr_t)base & ~DEVICE_BIT),
			   length, access, memory, packed, why);
}

static int direct_put(struct weft_conn *conn, const struct weft_rma *rma)
{
	struct weft_rma seen = on_host(*rma);

	return getenv("DIRECT_FAILS") ? -FI_EIO : shm->put(conn, &seen);
}

static int direct_get(struct weft_conn *conn, const struct weft_rma *rma)
{
	struct weft_rma seen = on_host(*rma);

	return getenv("DIRECT_FAILS") ? -FI_EIO : shm->get(conn, &seen);
}

__attribute__((constructor)) static void fill_table(void)
{
	shm = dlsym(dlopen(getenv("DIRECT_BASE"), RTLD_NOW), "weft_transport");
	if (!shm)
		abort();
	direct = *shm;
	direct.query = direct_query;
	direct.expose = direct_expose;
	direct.put = direct_put;
	direct.get = direct_get;
}
