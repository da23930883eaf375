/* FI_WEFT_DOMAIN_OPS: shared and symmetric memory. */
#include <sys/mman.h>
#include <sys/random.h>

#include "base/log.h"
#include "fabric/domain.h"
#include "fabric/extension.h"

enum {
	ATTEMPTS = 16
};

static int domain_alloc(struct fid_domain *domain, size_t size, void **memory)
{
	char why[WEFT_REASON_SIZE];
	int ret;

	if (!memory)
		return -FI_EINVAL;
	ret = weft_heap_alloc(&weft_domain_of(domain)->heap, size, NULL, memory,
			      why);
	if (ret)
		weft_warn("%s", why);
	return ret;
}

static int domain_free(struct fid_domain *domain, void *memory)
{
	return memory ? weft_heap_free(&weft_domain_of(domain)->heap, memory)
		      : 0;
}

/* What a process tells the others, twice in each attempt. */
struct vote {
	int64_t status;
	uint64_t size, address, key;
};

struct election {
	struct weft_domain *domain;
	const struct fi_weft_group *group;
	struct vote *votes;
	bool allocate;
	struct iovec memory;
	uint64_t access;
	struct fid_mr *mr;
};

static bool may_retry(int64_t status)
{
	return status == -FI_EADDRINUSE || status == -FI_ENOKEY;
}

/* Returns the gravest status of all. */
static int hold_vote(struct election *election, const struct vote *mine)
{
	const struct fi_weft_group *group = election->group;
	int64_t status = 0;

	if (group->allgather(mine, election->votes, sizeof(*mine),
			     group->context)) {
		weft_warn("the caller's all-gather failed");
		return -FI_EIO;
	}
	for (size_t i = 0; i < group->count; i++) {
		if (election->votes[i].size != mine->size) {
			weft_warn("symmetric memory needs one size in every "
				  "process");
			return -FI_EINVAL;
		}
		if (election->votes[i].status && (!status || may_retry(status)))
			status = election->votes[i].status;
	}
	return (int)status;
}

/* A free address.  Later attempts go further from what is mapped. */
static uint64_t propose(size_t size, int attempt)
{
	for (; attempt >= 0; attempt--) {
		size_t span = size + ((size_t)1 << (22 + attempt));
		void *probe = mmap(NULL, span, PROT_NONE,
				   MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE,
				   -1, 0);

		if (probe != MAP_FAILED) {
			munmap(probe, span);
			return (uintptr_t)probe;
		}
	}
	return 0;
}

static int adopt(struct election *election, const struct vote *choice)
{
	struct weft_domain *domain = election->domain;
	struct iovec *memory = &election->memory;
	char why[WEFT_REASON_SIZE];
	int ret = 0;

	if (election->allocate)
		ret = weft_heap_alloc(&domain->heap, memory->iov_len,
				      (void *)(uintptr_t)choice->address,
				      &memory->iov_base, why);
	if (ret && !may_retry(ret))
		weft_warn("%s", why);
	if (ret)
		return ret;
	return weft_mr_create(
		domain,
		&(struct fi_mr_attr){.mr_iov = memory,
				     .access = election->access,
				     .requested_key = choice->key},
		election->allocate && domain->virtual_addresses
			? choice->address
			: 0,
		&election->mr);
}

static void undo(struct election *election)
{
	if (election->mr)
		fi_close(&election->mr->fid);
	election->mr = NULL;
	if (election->allocate) {
		domain_free(&election->domain->fid, election->memory.iov_base);
		election->memory.iov_base = NULL;
	}
}

/* The processes take turns to have their proposal tried. */
static int try_once(struct election *election, int attempt, int status)
{
	struct vote mine = {.status = status};
	int ret;

	if (election->allocate) {
		mine.size = election->memory.iov_len;
		mine.address =
			propose(weft_min(mine.size, WEFT_MESSAGE_MAX), attempt);
		if (!mine.address)
			mine.status = -FI_ENOMEM;
	}
	if (getentropy(&mine.key, sizeof(mine.key)))
		mine.status = -errno;
	mine.key >>= 1;
	ret = hold_vote(election, &mine);
	if (ret)
		return ret;
	mine.status = adopt(
		election,
		&election->votes[(size_t)attempt % election->group->count]);
	ret = hold_vote(election, &mine);
	if (ret)
		undo(election);
	return ret;
}

/* `status` is what is wrong with the caller's arguments, for all to hear. */
static int elect(struct election *election, int status)
{
	const struct fi_weft_group *group = election->group;
	int ret = -FI_EADDRINUSE;

	if (!group || !group->count || !group->allgather)
		return -FI_EINVAL;
	election->votes = calloc(group->count, sizeof(*election->votes));
	if (!election->votes)
		return -FI_ENOMEM;
	for (int attempt = 0; attempt < ATTEMPTS && may_retry(ret); attempt++)
		ret = try_once(election, attempt, status);
	free(election->votes);
	if (ret)
		weft_warn(
			"the processes could not agree on symmetric memory: %s",
			fi_strerror(-ret));
	return ret;
}

static int alloc_symmetric(struct fid_domain *domain,
			   const struct fi_weft_group *group, size_t size,
			   uint64_t access, void **memory, struct fid_mr **mr)
{
	struct election election = {.domain = weft_domain_of(domain),
				    .group = group,
				    .allocate = true,
				    .memory = {NULL, size},
				    .access = access};
	int ret = elect(&election, memory && mr ? 0 : -FI_EINVAL);

	if (!ret && memory && mr) {
		*memory = election.memory.iov_base;
		*mr = election.mr;
	}
	return ret;
}

static int register_symmetric(struct fid_domain *domain,
			      const struct fi_weft_group *group, void *memory,
			      size_t size, uint64_t access, struct fid_mr **mr)
{
	struct election election = {.domain = weft_domain_of(domain),
				    .group = group,
				    .memory = {memory, size},
				    .access = access};
	int ret = elect(&election, mr && size <= UINTPTR_MAX - (uintptr_t)memory
					   ? 0
					   : -FI_EINVAL);

	if (!ret && mr)
		*mr = election.mr;
	return ret;
}

const struct fi_weft_domain_ops weft_ext_domain_ops = {
	.size = sizeof(struct fi_weft_domain_ops),
	.alloc = domain_alloc,
	.free = domain_free,
	.alloc_symmetric = alloc_symmetric,
	.register_symmetric = register_symmetric,
};
