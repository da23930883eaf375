/*
 * A transport with WEFT_TRANSPORT_PINS that needs no device: tcp, whose path is
 * in PINNING_BASE, with a put and a get by process_vm_writev and readv.  Like a
 * NIC, it refuses an access that no registration allows.
 */
#include <dlfcn.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/uio.h>
#include <unistd.h>

#include <weft/transport.h>

#include "pins.h"

struct weft_memory {
	uint64_t serial; /* 0 once it has ended */
	uintptr_t start, end;
	uint32_t access;
	struct weft_memory *next_free;
};

struct weft_key {
	pid_t pid;
	struct weft_memory *memory;
	uint64_t serial;
};

/* The header declares the exported table constant. */
struct weft_transport_ops table __asm__("weft_transport");

static const struct weft_transport_ops *tcp;
static struct pins *counts;
/* Peers read ended registrations too, so none is freed. */
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static struct weft_memory *free_list;
static uint64_t serials;

static void describe(struct weft_transport_info *info)
{
	info->flags = WEFT_TRANSPORT_SOCKET | WEFT_TRANSPORT_GRANTS |
		      WEFT_TRANSPORT_PINS | WEFT_TRANSPORT_ORDERED_PUT;
	info->bulk = WEFT_BULK_GET;
	info->eager_limit = info->bulk_min = 32 << 10;
}

static int query(const struct weft_host *host, struct weft_transport_info *info,
		 char *why)
{
	int ret = tcp->query(host, info, why);

	describe(info);
	return ret;
}

static int open_pd(struct weft_transport_info *info, struct weft_pd **pd,
		   char *why)
{
	prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
	*pd = malloc(1);
	return *pd ? 0 : -FI_ENOMEM;
}

static void close_pd(struct weft_pd *pd)
{
	free(pd);
}

static int admit(const struct weft_reg *request)
{
	if (request->flags & WEFT_REG_ON_DEMAND && !counts->has_on_demand)
		return -FI_EOPNOTSUPP;
	counts->calls++;
	if (!request->base ||
	    (counts->refused_from && counts->calls >= counts->refused_from))
		return -FI_EIO;
	if (counts->limit && counts->bytes + request->length > counts->limit)
		return -FI_ENOMEM;
	counts->on_demand += !!(request->flags & WEFT_REG_ON_DEMAND);
	counts->relaxed += !!(request->flags & WEFT_REG_RELAXED);
	pins_add(counts, request->length);
	return 0;
}

static int reg(struct weft_pd *pd, const struct weft_reg *request,
	       struct weft_memory **result, struct weft_packed_key *packed,
	       char *why)
{
	uintptr_t start = (uintptr_t)request->base;
	struct weft_key key = {.pid = getpid()};
	int ret = admit(request);

	if (ret)
		return ret;
	pthread_mutex_lock(&mutex);
	key.memory = free_list ? free_list : calloc(1, sizeof(*key.memory));
	if (!key.memory)
		abort();
	free_list = key.memory->next_free;
	key.serial = ++serials;
	*key.memory =
		(struct weft_memory){key.serial, start, start + request->length,
				     request->access, NULL};
	pthread_mutex_unlock(&mutex);
	packed->length = sizeof(key);
	memcpy(packed->data, &key, sizeof(key));
	*result = key.memory;
	return 0;
}

static void dereg(struct weft_pd *pd, struct weft_memory *memory)
{
	counts->bytes -= memory->end - memory->start;
	pthread_mutex_lock(&mutex);
	*memory = (struct weft_memory){.next_free = free_list};
	free_list = memory;
	pthread_mutex_unlock(&mutex);
}

static int unpack(struct weft_conn *conn, const void *packed, size_t length,
		  struct weft_key **key)
{
	if (length != sizeof(**key) || !(*key = malloc(length)))
		return -FI_EINVAL;
	memcpy(*key, packed, length);
	return 0;
}

static void release(struct weft_iface *iface, struct weft_key *key)
{
	free(key);
}

static bool allows(const struct weft_memory *memory, uintptr_t start,
		   size_t length, uint32_t access)
{
	return memory->serial && memory->start <= start &&
	       start + length <= memory->end && !(access & ~memory->access);
}

static int move(const struct weft_rma *rma, bool put)
{
	const struct weft_key *key = rma->key;
	const struct iovec local = {rma->local, rma->length},
			   remote = {(void *)(uintptr_t)rma->remote,
				     rma->length};
	struct weft_memory theirs;

	counts->bare += !rma->memory;
	counts->visible += !!(rma->flags & WEFT_RMA_VISIBLE);
	if (rma->memory &&
	    !allows(rma->memory, (uintptr_t)rma->local, rma->length,
		    put ? 0 : WEFT_ACCESS_LOCAL_WRITE))
		abort();
	if (process_vm_readv(key->pid, &(struct iovec){&theirs, sizeof(theirs)},
			     1, &(struct iovec){key->memory, sizeof(theirs)}, 1,
			     0) < 0 ||
	    theirs.serial != key->serial ||
	    !allows(&theirs, rma->remote, rma->length,
		    put ? WEFT_ACCESS_WRITE : WEFT_ACCESS_READ))
		return -FI_EACCES;
	return (put ? process_vm_writev : process_vm_readv)(key->pid, &local, 1,
							    &remote, 1, 0) ==
			       (ssize_t)rma->length
		       ? WEFT_DONE
		       : -FI_EIO;
}

static int put(struct weft_conn *conn, const struct weft_rma *rma)
{
	return move(rma, true);
}

static int get(struct weft_conn *conn, const struct weft_rma *rma)
{
	return move(rma, false);
}

static int flush(struct weft_conn *conn, struct weft_op *op)
{
	counts->flushes++;
	return WEFT_DONE;
}

static int send_frame(struct weft_conn *conn, const struct weft_header *header,
		      const void *payload, size_t length)
{
	return counts->full ? WEFT_RETRY
			    : tcp->send(conn, header, payload, length);
}

__attribute__((constructor)) static void fill_table(void)
{
	static struct pins unread;

	counts = dlsym(RTLD_DEFAULT, "pins");
	counts = counts ? counts : &unread;
	tcp = dlsym(dlopen(getenv("PINNING_BASE"), RTLD_NOW), "weft_transport");
	if (!tcp)
		abort();
	table = *tcp;
	table.query = query;
	table.send = send_frame;
	table.expose = NULL;
	table.conceal = NULL;
	table.revoke = NULL;
	table.open_pd = open_pd;
	table.close_pd = close_pd;
	table.reg = reg;
	table.dereg = dereg;
	table.unpack = unpack;
	table.release = release;
	table.put = put;
	table.get = get;
	table.flush = flush;
}
