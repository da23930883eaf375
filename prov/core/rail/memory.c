/* Memory and keys, which have a part for each rail. */
#include "rail/layer.h"

static void dereg(struct weft_pd *pd, struct weft_memory *memory)
{
	for (size_t i = 0; i < pd->count; i++)
		if (memory->of[i])
			pd->inner.dereg(pd->rails[i].info.pd, memory->of[i]);
	free(memory);
}

static int append_key(struct weft_packed_key *packed,
		      const struct weft_packed_key *part, char *why)
{
	rail_key_length length = (rail_key_length)part->length;

	if (sizeof(length) + length > sizeof(packed->data) - packed->length)
		return weft_explain(why, -FI_EMSGSIZE,
				    "the keys of its rails are too long: lower "
				    "FI_WEFT_RAILS");
	memcpy(packed->data + packed->length, &length, sizeof(length));
	packed->length += sizeof(length);
	memcpy(packed->data + packed->length, part->data, length);
	packed->length += length;
	return 0;
}

/* A NIC that has failed is left out.  The core has a remedy for too much pinned
 * memory, and for a flag that is not supported. */
static int reg(struct weft_pd *pd, const struct weft_reg *range,
	       struct weft_memory **result, struct weft_packed_key *packed,
	       char *why)
{
	struct weft_memory *memory = calloc(1, sizeof(*memory));
	int ret = 0, refusal = 0;
	bool any = false;

	if (!memory)
		return weft_explain_memory(why, "register memory");
	packed->length = 0;
	for (size_t i = 0; !ret && i < pd->count; i++) {
		struct weft_packed_key part;

		part.length = 0;
		refusal = pd->inner.reg(pd->rails[i].info.pd, range,
					&memory->of[i], &part, why);
		if (refusal) {
			memory->of[i] = NULL;
			part.length = 0;
		}
		any |= !refusal;
		if (refusal == -FI_ENOMEM ||
		    (refusal == -FI_EOPNOTSUPP &&
		     range->flags & WEFT_REG_ON_DEMAND))
			ret = refusal;
		else
			ret = append_key(packed, &part, why);
	}
	if (ret || !any) {
		dereg(pd, memory);
		return ret ? ret : refusal;
	}
	*result = memory;
	return 0;
}

static int copy(struct weft_pd *pd, struct weft_memory *memory,
		void *registered, void *host, size_t length, int to_host)
{
	int ret = -FI_ENODEV;

	for (size_t n = 0; ret && n < pd->count; n++) {
		size_t i = (pd->preferred + n) % pd->count;

		if (memory->of[i])
			ret = pd->inner.copy(pd->rails[i].info.pd,
					     memory->of[i], registered, host,
					     length, to_host);
	}
	return ret;
}

static void conceal(struct weft_iface *iface, struct weft_memory *memory)
{
	for (size_t i = 0; i < iface->pd->count; i++)
		if (memory->of[i])
			iface->inner->conceal(iface->rails[i].inner,
					      memory->of[i]);
	free(memory);
}

/* For a peer that no NIC reaches, whose one lane may be on any rail. */
static int expose(struct weft_iface *iface, void *base, size_t length,
		  unsigned int access, struct weft_memory **result,
		  struct weft_packed_key *packed, char *why)
{
	struct weft_memory *memory = calloc(1, sizeof(*memory));
	int ret = 0;

	if (!memory)
		return weft_explain_memory(why, "expose memory");
	packed->length = 0;
	for (size_t i = 0; !ret && i < iface->pd->count; i++) {
		struct weft_packed_key part;

		part.length = 0;
		if (iface->rails[i].inner)
			ret = iface->inner->expose(iface->rails[i].inner, base,
						   length, access,
						   &memory->of[i], &part, why);
		if (ret)
			memory->of[i] = NULL;
		else
			ret = append_key(packed, &part, why);
	}
	if (ret)
		conceal(iface, memory);
	else
		*result = memory;
	return ret;
}

/* With several lanes the memory is a NIC's, which cannot take it back. */
static int revoke(struct weft_conn *conn, struct weft_memory *memory)
{
	struct weft_memory *part =
		conn->single ? memory->of[conn->main->rail] : NULL;

	return part ? conn->iface->inner->revoke(conn->main->inner, part)
		    : WEFT_RETRY;
}

/* Sockets share an interface, so these three pass its memory through. */

static int expose_shared(struct weft_iface *iface, void *base, size_t length,
			 unsigned int access, struct weft_memory **memory,
			 struct weft_packed_key *packed, char *why)
{
	return iface->inner->expose(iface->rails->inner, base, length, access,
				    memory, packed, why);
}

static void conceal_shared(struct weft_iface *iface, struct weft_memory *memory)
{
	iface->inner->conceal(iface->rails->inner, memory);
}

static int revoke_shared(struct weft_conn *conn, struct weft_memory *memory)
{
	return conn->iface->inner->revoke(conn->main->inner, memory);
}

static void release(struct weft_iface *iface, struct weft_key *key)
{
	for (size_t i = 0; i < iface->pd->count; i++)
		if (key->of[i])
			iface->inner->release(iface->rails[i].inner,
					      key->of[i]);
	free(key);
}

static int unpack(struct weft_conn *conn, const void *packed, size_t length,
		  struct weft_key **result)
{
	bool plain = conn->peer_alone || conn->iface->pd->sockets;
	struct weft_key *key = calloc(1, sizeof(*key));
	bool any = false;

	if (!key)
		return -FI_ENOMEM;
	RAIL_EACH_LANE(lane, conn) {
		struct weft_key **part = &key->of[rail_owner(lane)];
		const void *bytes = packed;
		size_t size = length;

		if (!rail_is_open(lane) || *part ||
		    (!plain &&
		     !weft_rails_find_key(lane->theirs, &bytes, &size)))
			continue;
		if (conn->iface->inner->unpack(lane->inner, bytes, size, part))
			*part = NULL;
		any |= *part != NULL;
	}
	if (!any) {
		free(key);
		return -FI_EINVAL;
	}
	*result = key;
	return 0;
}

void rail_fill_memory_ops(const struct weft_pd *pd,
			  struct weft_transport_ops *ops)
{
	const struct weft_transport_ops *inner = &pd->inner;

	if (!inner->put)
		return;
	ops->unpack = unpack;
	ops->release = release;
	if (pd->sockets) {
		ops->expose = expose_shared;
		ops->conceal = conceal_shared;
		ops->revoke = inner->revoke ? revoke_shared : NULL;
	} else {
		ops->expose = inner->expose ? expose : NULL;
		ops->conceal = inner->conceal ? conceal : NULL;
		ops->revoke = inner->revoke ? revoke : NULL;
		ops->reg = reg;
		ops->dereg = dereg;
		ops->copy = inner->copy ? copy : NULL;
	}
}
