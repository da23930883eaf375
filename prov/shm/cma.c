/*
 * Cross-memory attach (CMA): process_vm_readv and process_vm_writev.
 *
 * No write may land once its target has disconnected.  So the writer keeps the
 * target's iovec in their ring, where the kernel reads it:
 *
 *   writer                          target
 *     set write.iovec, write.busy     set SHM_CLOSED
 *     fence                           fence
 *     give up if SHM_CLOSED           empty write.iovec
 *     process_vm_writev               wait a while for write.busy to clear
 *     clear write.busy
 *
 * A writer that is stopped ahead of the system call writes nothing when it
 * resumes, and no signal stops one in the middle.
 *
 * A key is revoked in the same way.  Keys are in groups by their address, so
 * that revoking one leaves nearly all others good.  A key holds its group's
 * count of revocations, and a copy fails once that has changed.
 */
#include <errno.h>
#include <signal.h>
#include <string.h>
#include <sys/param.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "shm.h"

#define WRITER_PATIENCE (500 * WEFT_MS)
/* Too short for a process to die and another to be given its pid. */
#define PROOF_LIFE (50 * WEFT_MS)

enum {
	/* One system call's share, which bounds the wait for a writer. */
	PIECE = 4 << 20,
	WRITER_PAUSE_NS = 100000,
};

static struct iovec remote_iovec(uint64_t address, size_t length)
{
	return (struct iovec){(void *)(uintptr_t)address, length};
}

/* Returns 0 if that process holds that endpoint, or else an errno. */
static int find_cookie(int pid, uint64_t address, uint64_t cookie)
{
	uint64_t found = ~cookie;
	const struct iovec local = {&found, sizeof(found)};
	const struct iovec remote = remote_iovec(address, sizeof(found));

	if (process_vm_readv(pid, &local, 1, &remote, 1, 0) < 0)
		return errno == EFAULT ? ESRCH : errno;
	return found == cookie ? 0 : ESRCH;
}

static void deny(struct weft_conn *conn, int error)
{
	struct weft_iface *iface = conn->iface;

	shm_host->log(WEFT_LOG_INFO,
		      "shm: cannot copy to and from process %d (%s), so "
		      "large transfers go through the pool",
		      conn->pid, strerror(error));
	conn->cma = SHM_CMA_DENIED;
	shm_set_state(conn, conn->state | SHM_NO_CMA);
	/* A filter denies it even on ourselves, and so for every peer. */
	if (find_cookie(getpid(), (uintptr_t)&iface->cookie, iface->cookie))
		iface->method = SHM_BY_POOL;
}

static bool prove(struct weft_conn *conn, uint64_t now)
{
	int error;

	if (conn->cma == SHM_CMA_DENIED)
		return false;
	if (conn->cma == SHM_CMA_PROVED && now - conn->proved_at < PROOF_LIFE)
		return true;
	error = find_cookie(conn->pid, conn->cookie_address, conn->cookie);
	if (error) {
		deny(conn, error);
		return false;
	}
	conn->cma = SHM_CMA_PROVED;
	conn->proved_at = now;
	return true;
}

bool shm_cma_works(struct weft_conn *conn)
{
	return conn->cma == SHM_CMA_PROVED || prove(conn, weft_now());
}

bool shm_cma_peer_is_gone(struct weft_conn *conn)
{
	if (conn->pid <= 0)
		return false;
	/* Unlike a signal, this also knows a process that awaits its parent. */
	if (conn->iface->method != SHM_BY_POOL &&
	    find_cookie(conn->pid, conn->cookie_address, conn->cookie) == ESRCH)
		return true;
	return kill(conn->pid, 0) && errno == ESRCH;
}

void shm_cma_shut_out(struct weft_conn *conn)
{
	const struct timespec pause = {.tv_nsec = WRITER_PAUSE_NS};
	uint64_t deadline = weft_now() + WRITER_PATIENCE;

	shm_set_state(conn, conn->state | SHM_CLOSED);
	/* Pairs with the fences in write_piece() and read_piece(). */
	atomic_thread_fence(memory_order_seq_cst);
	atomic_store(&conn->in->write.iovec.length, 0);
	/* Acquire: pairs with the release in write_piece(). */
	while (atomic_load(&conn->in->write.busy) &&
	       !shm_cma_peer_is_gone(conn) && weft_now() < deadline)
		nanosleep(&pause, NULL);
}

/* Neither exposed memory nor a key is an object.  The pointer holds a group and
 * a number: the access allowed, or the count of revocations. */
static void *handle_of(uint32_t group, uint32_t number)
{
	return (void *)(((uintptr_t)number * SHM_KEY_GROUPS + group) << 1 | 1);
}

static uint32_t group_of(const void *handle)
{
	return ((uintptr_t)handle >> 1) % SHM_KEY_GROUPS;
}

int shm_revoke(struct weft_conn *conn, struct weft_memory *memory)
{
	uint32_t group = group_of(memory);

	/* Pairs with the fences in write_piece() and read_piece(). */
	atomic_fetch_add(&conn->iface->segment->revocations[group], 1);
	if (memory == handle_of(group, WEFT_ACCESS_READ) ||
	    atomic_load(&conn->in->write.busy) != group + 1)
		return WEFT_DONE;
	atomic_store(&conn->in->write.iovec.length, 0);
	return WEFT_RETRY;
}

static bool is_allowed(const struct weft_conn *conn, const struct weft_key *key)
{
	uint32_t group = group_of(key);

	return !(shm_peer_state(conn) & SHM_CLOSED) &&
	       key == handle_of(group,
				shm_peek(&conn->segment->revocations[group]));
}

/* Each returns the bytes moved, or a negative errno. */
static ssize_t write_piece(struct weft_conn *conn, const struct weft_key *key,
			   const struct iovec *local, uint64_t remote)
{
	struct shm_ring *ring = conn->out;
	ssize_t moved = 0;

	atomic_store_explicit(&ring->write.iovec.base, (uintptr_t)remote,
			      memory_order_relaxed);
	atomic_store_explicit(&ring->write.iovec.length, local->iov_len,
			      memory_order_relaxed);
	shm_poke(&ring->write.busy, group_of(key) + 1);
	atomic_thread_fence(memory_order_seq_cst);
	if (is_allowed(conn, key))
		moved = syscall(SYS_process_vm_writev, conn->pid, local, 1UL,
				&ring->write.iovec, 1UL, 0UL);
	/* Release: pairs with the acquire in shm_cma_shut_out(). */
	atomic_store_explicit(&ring->write.busy, 0, memory_order_release);
	if (moved < 0)
		return -errno;
	return moved ? moved : -FI_ECONNRESET;
}

static ssize_t read_piece(struct weft_conn *conn, const struct weft_key *key,
			  const struct iovec *local, uint64_t remote)
{
	const struct iovec source = remote_iovec(remote, local->iov_len);
	ssize_t moved =
		is_allowed(conn, key)
			? process_vm_readv(conn->pid, local, 1, &source, 1, 0)
			: 0;

	if (moved < 0)
		return -errno;
	/* The peer may have taken the buffer back meanwhile, and reused it. */
	atomic_thread_fence(memory_order_acquire);
	return moved && is_allowed(conn, key) ? moved : -FI_ECONNRESET;
}

static int transfer(struct weft_conn *conn, const struct weft_rma *rma,
		    bool writing)
{
	if (!prove(conn, weft_now()))
		return -FI_EPERM;
	for (size_t done = 0; done < rma->length;) {
		const struct iovec local = {
			(char *)rma->local + done,
			MIN(rma->length - done, (size_t)PIECE)};
		ssize_t moved = writing ? write_piece(conn, rma->key, &local,
						      rma->remote + done)
					: read_piece(conn, rma->key, &local,
						     rma->remote + done);

		/* These are the fault of the buffers or of the moment. */
		if (moved == -EFAULT || moved == -ENOMEM ||
		    moved == -FI_ECONNRESET)
			return (int)moved;
		if (moved < 0) {
			deny(conn, (int)-moved);
			return -FI_EPERM;
		}
		done += (size_t)moved;
	}
	return WEFT_DONE;
}

int shm_put(struct weft_conn *conn, const struct weft_rma *rma)
{
	return transfer(conn, rma, true);
}

int shm_get(struct weft_conn *conn, const struct weft_rma *rma)
{
	return transfer(conn, rma, false);
}

/* The kernel needs no registration, so a key only names the endpoint. */
int shm_expose(struct weft_iface *iface, void *base, size_t length,
	       unsigned int access, struct weft_memory **memory,
	       struct weft_packed_key *packed, char *why)
{
	uint32_t group =
		(uint32_t)((uintptr_t)base * 0x9e3779b97f4a7c15 >> 56) %
		SHM_KEY_GROUPS;
	const struct shm_key key = {
		iface->cookie, group,
		shm_peek(&iface->segment->revocations[group])};

	if (iface->method == SHM_BY_POOL)
		return weft_explain(why, -FI_EPERM,
				    "copying between processes is denied, or "
				    "FI_WEFT_SHM_BULK is pool");
	memcpy(packed->data, &key, sizeof(key));
	packed->length = sizeof(key);
	*memory = handle_of(group, access);
	return 0;
}

void shm_conceal(struct weft_iface *iface, struct weft_memory *memory)
{
}

int shm_unpack(struct weft_conn *conn, const void *packed, size_t length,
	       struct weft_key **key)
{
	struct shm_key got;

	if (length != sizeof(got))
		return -FI_EINVAL;
	memcpy(&got, packed, length);
	if (got.cookie != conn->cookie || got.group >= SHM_KEY_GROUPS)
		return -FI_EINVAL;
	if (!shm_cma_works(conn))
		return -FI_EPERM;
	*key = handle_of(got.group, got.revocations);
	return 0;
}

void shm_release(struct weft_iface *iface, struct weft_key *key)
{
}
