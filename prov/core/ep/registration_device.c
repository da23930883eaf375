/* Knowing and reaching device memory by its regions, without asking the driver.
 */
#include "base/log.h"
#include "ep/registration.h"

int weft_registrar_classify(struct weft_domain *domain,
			    struct weft_buffer *buffer)
{
	struct weft_mr *mr = NULL;

	if (domain->described && weft_buffer_is_plain(buffer) &&
	    buffer->length) {
		pthread_mutex_lock(&domain->registrar.mutex);
		mr = weft_registrar_region(&domain->registrar, buffer);
		if (mr && weft_buffer_is_cuda(&mr->memory))
			weft_buffer_slice(
				&mr->memory,
				(size_t)(weft_buffer_base(buffer) -
					 weft_buffer_base(&mr->memory)),
				buffer->length, buffer);
		else
			mr = NULL;
		pthread_mutex_unlock(&domain->registrar.mutex);
	}
	return mr ? 0 : weft_buffer_classify(buffer, &domain->kinds);
}

/* Under the mutex. */
static struct weft_mr *device_region(struct weft_registrar *registrar,
				     const void *memory, size_t length)
{
	struct weft_interval range = {(uintptr_t)memory,
				      (uintptr_t)memory + length};
	struct weft_mr *mr;

	LIST_FOREACH(mr, &registrar->device_regions, link)
		if (weft_mr_holds(mr, range))
			break;
	return mr;
}

struct weft_kind *weft_registrar_kind(struct weft_domain *domain,
				      const void *memory)
{
	const struct weft_mr *mr;
	struct weft_kind *kind;

	pthread_mutex_lock(&domain->registrar.mutex);
	mr = device_region(&domain->registrar, memory, 1);
	kind = mr ? mr->memory.view.kind : NULL;
	pthread_mutex_unlock(&domain->registrar.mutex);
	return kind;
}

bool weft_registrar_can_copy(struct weft_domain *domain)
{
	const struct weft_pd_slot *pd;

	weft_registrar_go_remote(domain);
	pd = domain->registrar.first_pd;
	return pd && pd->ops.copy && pd->info.flags & WEFT_TRANSPORT_CUDA;
}

int weft_registrar_copy(struct weft_domain *domain, void *device, void *host,
			size_t length, bool to_host)
{
	const struct weft_pd_slot *pd = domain->registrar.first_pd;
	struct weft_registration *registration = NULL;
	struct weft_mr *mr;
	int ret = -FI_EFAULT;

	pthread_mutex_lock(&domain->registrar.mutex);
	mr = device_region(&domain->registrar, device, length);
	if (mr)
		registration = weft_registration_local(
			mr, pd, to_host ? 0 : WEFT_ACCESS_LOCAL_WRITE);
	pthread_mutex_unlock(&domain->registrar.mutex);
	if (registration && registration->memory)
		ret = pd->ops.copy(pd->handle, registration->memory, device,
				   host, length, to_host);
	else
		weft_warn("cannot copy %zu bytes at %p without CUDA: %s",
			  length, device,
			  mr ? "the NIC cannot register their region"
			     : "no open region holds them");
	weft_registration_put(registration);
	return ret;
}
