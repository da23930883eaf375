#include "ep/cuda_api.h"

#include "base/fork.h"
#include "base/log.h"
#include "memory/cuda.h"

enum {
	/* A NIC maps GPU memory in pages of this size. */
	TRIAL_SIZE = 64 << 10
};

static struct weft_kind *find(void *domain, const void *memory)
{
	return weft_registrar_kind(domain, memory);
}

static int copy(void *domain, const struct weft_move *move,
		const struct iovec *blocks, size_t count)
{
	char *host = move->packed;
	int ret = 0;

	for (size_t i = 0; i < count && !ret; host += blocks[i++].iov_len)
		ret = weft_registrar_copy(domain, blocks[i].iov_base, host,
					  blocks[i].iov_len, !move->unpack);
	return ret;
}

/* Whether the NIC can register and read it. */
static int try_nic(void *context, void *memory)
{
	struct weft_domain *domain = context;
	const struct weft_pd_slot *pd = domain->registrar.first_pd;
	struct weft_interval range = {(uintptr_t)memory,
				      (uintptr_t)memory + TRIAL_SIZE};
	struct weft_registration *registration;
	struct weft_kind *kind = NULL;
	struct weft_pin pin;
	char byte;
	int ret = weft_cuda_find(domain->kinds.cuda, memory, &kind);

	if (ret || !kind)
		return -FI_EIO;
	pin = weft_pin_of(pd, kind, range, WEFT_ACCESS_LOCAL_WRITE);
	registration = weft_pin(&pin);
	ret = registration && registration->memory
		      ? pd->ops.copy(pd->handle, registration->memory, memory,
				     &byte, 1, true)
		      : -FI_EOPNOTSUPP;
	weft_registration_put(registration);
	return ret;
}

/* A transfer may register the region again, with other rights.  So get what
 * that needs of the driver now.  Under the registrar's mutex. */
static int export(struct weft_mr *mr)
{
	struct weft_kind *kind = mr->memory.view.kind;
	char *base = weft_buffer_base(&mr->memory);
	uint64_t allocation;
	int fd;

	if (mr->dmabuf >= 0)
		return 0;
	if (kind->ops->identify(base, &allocation))
		return -FI_EOPNOTSUPP;
	fd = kind->ops->dmabuf(kind, base, mr->memory.length,
			       &mr->dmabuf_offset);
	if (fd >= 0)
		mr->dmabuf = weft_fd_adopt(fd);
	return 0;
}

static int export_all(struct weft_registrar *registrar)
{
	struct weft_mr *mr;
	int ret = 0;

	pthread_mutex_lock(&registrar->mutex);
	LIST_FOREACH(mr, &registrar->device_regions, link)
		ret = ret ? ret : export(mr);
	pthread_mutex_unlock(&registrar->mutex);
	return ret;
}

static const char *find_obstacle(struct weft_domain *domain)
{
	if (!domain->described)
		return "the domain lacks FI_MR_HMEM";
	if (!weft_registrar_can_copy(domain))
		return "no transport in use has GPUDirect RDMA";
	if (weft_cuda_try(TRIAL_SIZE, try_nic, domain))
		return "the NIC cannot reach the GPU's memory";
	if (export_all(&domain->registrar))
		return "a region holds managed memory";
	return NULL;
}

int weft_cuda_api_forbid(struct weft_domain *domain)
{
	const char *obstacle;

	if (!domain->kinds.cuda || domain->kinds.cuda_forbidden)
		return 0;
	obstacle = find_obstacle(domain);
	if (obstacle) {
		weft_inform("device memory needs the CUDA API: %s", obstacle);
		return -FI_EOPNOTSUPP;
	}
	weft_kinds_forbid_cuda(&domain->kinds,
			       &(struct weft_loopback){find, copy, domain});
	return 0;
}

int weft_cuda_api_admit(struct weft_mr *mr)
{
	struct weft_domain *domain = mr->domain;
	char byte;
	int ret;

	if (!domain->kinds.cuda_forbidden || !weft_buffer_is_cuda(&mr->memory))
		return 0;
	pthread_mutex_lock(&domain->registrar.mutex);
	ret = export(mr);
	pthread_mutex_unlock(&domain->registrar.mutex);
	if (!ret && !weft_registrar_copy(domain, weft_buffer_base(&mr->memory),
					 &byte, 1, true))
		return 0;
	weft_warn("cannot register: the NIC cannot reach this CUDA memory, and "
		  "FI_OPT_CUDA_API_PERMITTED is false");
	return -FI_EOPNOTSUPP;
}
