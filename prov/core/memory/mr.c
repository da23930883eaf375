#include "memory/mr.h"

#include <poll.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/fork.h"
#include "memory/heap.h"

struct weft_straggler {
	struct weft_gate *gate;
	int process; /* a pidfd, or -1 */
	struct weft_straggler *next;
};

void weft_mr_table_init(struct weft_mr_table *mrs)
{
	*mrs = (struct weft_mr_table){0};
	pthread_mutex_init(&mrs->mutex, NULL);
}

void weft_mr_table_destroy(struct weft_mr_table *mrs)
{
	pthread_mutex_destroy(&mrs->mutex);
}

static struct weft_mr *lookup(struct weft_mr_table *mrs, uint64_t key)
{
	struct weft_mr *mr;

	HASH_FIND(hh, mrs->table, &key, sizeof(key), mr);
	return mr;
}

uint64_t weft_mr_table_choose_key(struct weft_mr_table *mrs)
{
	uint64_t key;

	pthread_mutex_lock(&mrs->mutex);
	key = ++mrs->next_key;
	pthread_mutex_unlock(&mrs->mutex);
	return key;
}

int weft_mr_table_add(struct weft_mr_table *mrs, struct weft_mr *mr)
{
	int ret = -FI_ENOKEY;

	pthread_mutex_lock(&mrs->mutex);
	if (!lookup(mrs, mr->key)) {
		HASH_ADD(hh, mrs->table, key, sizeof(mr->key), mr);
		mr->listed = mr->hh.tbl;
		ret = mr->listed ? 0 : -FI_ENOMEM;
	}
	pthread_mutex_unlock(&mrs->mutex);
	return ret;
}

bool weft_mr_table_remove(struct weft_mr_table *mrs, struct weft_mr *mr)
{
	bool found;

	pthread_mutex_lock(&mrs->mutex);
	if (mr->listed)
		HASH_DEL(mrs->table, mr);
	mr->listed = false;
	found = mr->looked_up;
	pthread_mutex_unlock(&mrs->mutex);
	return found;
}

struct weft_mr *weft_mr_table_find(struct weft_mr_table *mrs, uint64_t key)
{
	struct weft_mr *mr;

	pthread_mutex_lock(&mrs->mutex);
	mr = lookup(mrs, key);
	if (mr)
		mr->looked_up = true;
	pthread_mutex_unlock(&mrs->mutex);
	return mr;
}

bool weft_mr_overlaps(const struct weft_mr *mr, uintptr_t start, uintptr_t end)
{
	bool scattered = weft_mr_is_scattered(mr);

	for (size_t i = 0; i < (scattered ? mr->memory.count : 1); i++) {
		const struct iovec *piece = &mr->memory.iov[i];
		uintptr_t base = (uintptr_t)piece->iov_base;

		if (base < end &&
		    base + (scattered ? piece->iov_len : mr->bounds.length) >
			    start)
			return true;
	}
	return false;
}

bool weft_mr_table_overlap(struct weft_mr_table *mrs, const char *start,
			   const char *end)
{
	const struct weft_mr *mr;

	pthread_mutex_lock(&mrs->mutex);
	for (mr = mrs->table; mr; mr = mr->hh.next)
		if (mr->looked_up &&
		    weft_mr_overlaps(mr, (uintptr_t)start, (uintptr_t)end))
			break;
	pthread_mutex_unlock(&mrs->mutex);
	return mr;
}

void weft_mr_add_straggler(struct weft_mr *mr, struct weft_gate *gate, int pid)
{
	struct weft_straggler *straggler = malloc(sizeof(*straggler));

	if (!straggler) {
		mr->untracked_straggler = true;
		weft_shared_unmap(gate, sizeof(*gate));
		return;
	}
	*straggler = (struct weft_straggler){
		gate, weft_fd_adopt((int)syscall(SYS_pidfd_open, pid, 0)),
		mr->stragglers};
	while (!atomic_compare_exchange_weak(&mr->stragglers, &straggler->next,
					     straggler))
		continue;
}

static bool may_access(const struct weft_straggler *straggler, uint64_t key)
{
	struct pollfd ended = {.fd = straggler->process, .events = POLLIN};

	return weft_gate_is_inside(straggler->gate, key) &&
	       poll(&ended, 1, 0) <= 0;
}

bool weft_mr_has_stragglers(const struct weft_mr *mr)
{
	const struct weft_straggler *straggler = mr->stragglers;

	while (straggler && !may_access(straggler, mr->key))
		straggler = straggler->next;
	return straggler || mr->untracked_straggler;
}

void weft_mr_forget_stragglers(struct weft_mr *mr)
{
	struct weft_straggler *straggler;

	while ((straggler = mr->stragglers)) {
		mr->stragglers = straggler->next;
		weft_shared_unmap(straggler->gate, sizeof(*straggler->gate));
		weft_fd_close(straggler->process);
		free(straggler);
	}
}
