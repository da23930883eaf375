/*
 * Memory that a transport has been told of, so that it can put and get there.
 *
 * A transport with WEFT_TRANSPORT_PINS registers memory for the whole domain,
 * which is slow.  So its registrations last, and a transfer takes the first of:
 *
 *  - that of the region whose descriptor it was given (registration_region.c);
 *  - one in the cache, which the memory monitor keeps true
 *    (registration_cache.c);
 *  - one of its own.
 *
 * Any other transport exposes memory on one interface, for one user.  The lock
 * of that endpoint must be held to put such a registration.
 */
#ifndef WEFT_EP_REGISTRATION_H
#define WEFT_EP_REGISTRATION_H

#include "ep/ep.h"
#include "memory/monitor.h"

enum {
	/* Copying a shorter host buffer costs less than looking up a region. */
	WEFT_DESCRIBED_MIN = 4 << 10,
	/* And up to this, less than registering it. */
	WEFT_COPIED_MAX = 32 << 10,
};

struct weft_registration {
	struct weft_memory *memory; /* NULL if the transport refused */
	struct weft_interval range;
	unsigned int access; /* enum weft_access */
	atomic_size_t users; /* the region or cache that lists it is one */
	/* The protection domain that it is in, or the route that exposes it. */
	const struct weft_pd_slot *pd;
	const struct weft_route *route;

	/* For whoever lists it. */
	TAILQ_ENTRY(weft_registration) link;
	bool watched;		/* by the monitor */
	uint64_t changes_seen;	/* a region's, of the monitor's */
	struct weft_kind *kind; /* NULL for the host's memory */
	uint64_t allocation;	/* the id of the device memory */
	uint64_t used_at;	/* of device memory in the cache */

	/* Of a long buffer that is registered in pieces: see rndv/piece.c. */
	struct weft_registration *next_piece;
	unsigned int turn;

	size_t key_length;
	uint8_t key[]; /* what a peer needs to access it */
};

/* The protection domain that the connection's memory goes in, or NULL. */
static inline const struct weft_pd_slot *
weft_peer_pd(const struct weft_peer *peer)
{
	return weft_peer_has(peer, WEFT_TRANSPORT_PINS)
		       ? weft_pds_get(&peer->ep->domain->pds,
				      peer->conn.route->index)
		       : NULL;
}

/* registration.c */

void weft_registrar_init(struct weft_domain *domain);
/* Every region and endpoint is closed by now. */
void weft_registrar_destroy(struct weft_domain *domain);

/* Whether the peer's transport could put and get in this buffer. */
bool weft_registration_is_possible(const struct weft_peer *peer,
				   const struct weft_buffer *buffer);
/* With WEFT_TRANSPORT_PINS, one that lasts and covers the buffer; or NULL.  It
 * has no `memory` if the transport has refused that device memory. */
struct weft_registration *
weft_registration_find(struct weft_peer *peer, const struct weft_buffer *buffer,
		       unsigned int access);
/* A new one for a range of the buffer, that nobody shares; or NULL. */
struct weft_registration *
weft_registration_make(struct weft_peer *peer, const struct weft_buffer *buffer,
		       size_t offset, size_t length, unsigned int access);
/* The last user ends it.  Takes NULL. */
void weft_registration_put(struct weft_registration *registration);

/* What the files below need of it. */

/* For a connection that does not pin.  NULL if the transport refuses. */
struct weft_registration *weft_expose(const struct weft_route *route,
				      struct weft_interval range,
				      unsigned int access, char *why);

/* Memory to register with a protection domain. */
struct weft_pin {
	const struct weft_pd_slot *pd;
	struct weft_kind *kind; /* NULL for the host's */
	struct weft_reg reg;
	bool for_region;
	int status;
};

struct weft_pin weft_pin_of(const struct weft_pd_slot *pd,
			    struct weft_kind *kind, struct weft_interval range,
			    unsigned int access);
/* It has one user, and no `memory` if pin->status says why not.  NULL without
 * memory. */
struct weft_registration *weft_pin(struct weft_pin *pin);
/* The same, but makes room in the cache if need be, and so takes the mutex. */
struct weft_registration *weft_pin_firmly(struct weft_domain *domain,
					  struct weft_pin *pin);
/* Starts the monitor if need be, and returns whether it runs. */
bool weft_registrar_monitor(struct weft_registrar *registrar);
/* Under the mutex.  Starts the monitor on first need. */
bool weft_registrar_watch(struct weft_registrar *registrar,
			  struct weft_interval range);

static inline struct weft_interval
weft_buffer_interval(const struct weft_buffer *buffer)
{
	uintptr_t start = (uintptr_t)weft_buffer_base(buffer);

	return (struct weft_interval){start, start + buffer->length};
}

/* NULL for the host's.  The buffer is plain, or one piece of CUDA memory. */
static inline struct weft_kind *
weft_buffer_device(const struct weft_buffer *buffer)
{
	return weft_buffer_is_plain(buffer) ? NULL : buffer->view.kind;
}

/* registration_region.c */

static inline bool weft_mr_holds(const struct weft_mr *mr,
				 struct weft_interval range)
{
	return !weft_mr_is_scattered(mr) &&
	       weft_interval_covers(weft_buffer_interval(&mr->memory), range);
}

/* Gives a new region its descriptor. */
void weft_registrar_add(struct weft_mr *mr);
/* Registers it with the transports that are in use, unless it is short. */
void weft_registrar_pin(struct weft_mr *mr);
/* Later users get new registrations, since its pages may have changed. */
void weft_registrar_unpin(struct weft_mr *mr);
/* The same for every region that has some of these pages. */
void weft_registrar_unpin_range(struct weft_domain *domain,
				struct weft_interval range);
void weft_registrar_remove(struct weft_mr *mr);
/* Another host has been named: pins the regions for the transport that will
 * reach it, on the application's thread. */
void weft_registrar_go_remote(struct weft_domain *domain);

/* One that allows a peer just that access to the whole region, if it has
 * `memory`; or NULL. */
struct weft_registration *weft_registration_grant(struct weft_peer *peer,
						  struct weft_mr *mr,
						  unsigned int access);
/* That of the region which buffer->desc names; or NULL. */
struct weft_registration *weft_registration_described(
	struct weft_domain *domain, const struct weft_pd_slot *pd,
	const struct weft_buffer *buffer, unsigned int access);
/* Its two steps, under the mutex, which the second may leave meanwhile. */
struct weft_mr *weft_registrar_region(struct weft_registrar *registrar,
				      const struct weft_buffer *buffer);
struct weft_registration *weft_registration_local(struct weft_mr *mr,
						  const struct weft_pd_slot *pd,
						  unsigned int access);

/* registration_device.c */

/* The kind of the open region of device memory that holds a byte, or NULL. */
struct weft_kind *weft_registrar_kind(struct weft_domain *domain,
				      const void *memory);
/* Whether a NIC can copy to and from such regions. */
bool weft_registrar_can_copy(struct weft_domain *domain);
int weft_registrar_copy(struct weft_domain *domain, void *device, void *host,
			size_t length, bool to_host);

/* registration_cache.c */

struct weft_registration *
weft_registration_cached(struct weft_ep *ep, const struct weft_pd_slot *pd,
			 const struct weft_buffer *buffer, unsigned int access);
/* Ends the entries that nobody is using, and returns whether there were any. */
bool weft_registrar_shrink(struct weft_registrar *registrar);
/* Lets go of memory that the application has freed.  Returns when to call it
 * again. */
uint64_t weft_registrar_sweep(struct weft_registrar *registrar, uint64_t now);

#endif
