/* The buffers that await a put. */
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>

#include "tcp.h"

int tcp_expose(struct weft_iface *iface, void *base, size_t length,
	       unsigned int access, struct weft_memory **result,
	       struct weft_packed_key *packed, char *why)
{
	struct weft_memory *memory;

	if (access != WEFT_ACCESS_WRITE)
		return weft_explain(why, -FI_ENOSYS, "tcp has only put");
	if (!iface->ids_left && getentropy(iface->ids, sizeof(iface->ids)))
		return weft_explain_memory(why, "get random bytes");
	if (!iface->ids_left)
		iface->ids_left = TCP_RANDOM_IDS;
	memory = malloc(sizeof(*memory));
	if (!memory)
		return weft_explain_memory(why, "expose a buffer");
	*memory = (struct weft_memory){.id = iface->ids[--iface->ids_left],
				       .base = base,
				       .length = length};
	HASH_ADD(hh, iface->exposed, id, sizeof(memory->id), memory);
	if (!memory->hh.tbl) {
		free(memory);
		return weft_explain(why, -FI_ENOMEM, "out of memory");
	}
	memcpy(packed->data, &memory->id, sizeof(memory->id));
	packed->length = sizeof(memory->id);
	*result = memory;
	return 0;
}

void tcp_conceal(struct weft_iface *iface, struct weft_memory *memory)
{
	HASH_DEL(iface->exposed, memory);
	free(memory);
}

int tcp_revoke(struct weft_conn *conn, struct weft_memory *memory)
{
	memory->revoked = true;
	return WEFT_DONE;
}

const struct weft_memory *tcp_memory_find(struct weft_iface *iface, uint64_t id)
{
	const struct weft_memory *memory;

	HASH_FIND(hh, iface->exposed, &id, sizeof(id), memory);
	return memory && !memory->revoked ? memory : NULL;
}

int tcp_unpack(struct weft_conn *conn, const void *packed, size_t length,
	       struct weft_key **key)
{
	if (length != sizeof((*key)->memory))
		return -FI_EINVAL;
	*key = malloc(sizeof(**key));
	if (!*key)
		return -FI_ENOMEM;
	memcpy(&(*key)->memory, packed, length);
	return 0;
}

void tcp_release(struct weft_iface *iface, struct weft_key *key)
{
	free(key);
}
