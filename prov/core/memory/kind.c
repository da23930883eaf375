#include "memory/kind.h"

#include "base/log.h"
#include "memory/cuda.h"
#include "memory/custom.h"
#include "memory/layout.h"
#include "memory/stage.h"

void weft_kinds_init(struct weft_kinds *kinds, bool hmem)
{
	memset(kinds, 0, sizeof(*kinds));
	pthread_mutex_init(&kinds->mutex, NULL);
	kinds->hmem = hmem;
	if (hmem)
		kinds->cuda = weft_cuda_open();
}

void weft_kinds_destroy(struct weft_kinds *kinds)
{
	for (size_t i = 0; i < kinds->count; i++)
		weft_stage_free_bufs(&kinds->custom[i].kind);
	if (kinds->cuda)
		weft_cuda_close(kinds->cuda);
	for (size_t i = 0; i < weft_count(kinds->imports); i++)
		weft_layout_drop(kinds->imports[i].layout);
	pthread_mutex_destroy(&kinds->mutex);
}

static int refuse_kind(int status, const char *cause)
{
	weft_warn("cannot add a memory kind: %s", cause);
	return status;
}

int weft_kinds_add(struct weft_kinds *kinds, const struct fi_weft_kind *kind)
{
	if (!kind || kind->size < offsetof(struct fi_weft_kind, pack))
		return refuse_kind(-FI_EINVAL, "its `size` is not set");
	if (!kind->name || !kind->recognise || !kind->copy_out ||
	    !kind->copy_in)
		return refuse_kind(-FI_EINVAL, "it needs a name, recognise, "
					       "copy_out and copy_in");
	if (kinds->closed)
		return refuse_kind(-FI_EOPBADSTATE, "the domain has opened an "
						    "endpoint or a region");
	if (kinds->count == FI_WEFT_KINDS_MAX)
		return refuse_kind(-FI_ENOSPC,
				   "the domain has FI_WEFT_KINDS_MAX already");
	weft_custom_init(&kinds->custom[kinds->count++], kind);
	return 0;
}

int weft_kinds_check(struct weft_kinds *kinds, enum fi_hmem_iface iface)
{
	/* fi_mr(3): the field is ignored without FI_HMEM. */
	if (!kinds->hmem || iface == FI_HMEM_SYSTEM ||
	    (iface == FI_HMEM_CUDA && kinds->cuda))
		return 0;
	if (iface == FI_HMEM_CUDA)
		weft_warn("cannot register CUDA memory: %s",
			  weft_cuda_absence());
	else
		weft_warn("cannot register memory of interface %d: only "
			  "FI_HMEM_SYSTEM and FI_HMEM_CUDA are supported",
			  (int)iface);
	return -FI_ENOSYS;
}

void weft_kinds_prepare(struct weft_kinds *kinds)
{
	if (kinds->cuda && !kinds->cuda_forbidden)
		weft_cuda_prepare(kinds->cuda);
}

void weft_kinds_forbid_cuda(struct weft_kinds *kinds,
			    const struct weft_loopback *loopback)
{
	pthread_mutex_lock(&kinds->mutex);
	if (!kinds->cuda_forbidden) {
		kinds->loopback = *loopback;
		weft_cuda_set_loopback(kinds->cuda, &kinds->loopback);
		kinds->cuda_forbidden = true;
	}
	pthread_mutex_unlock(&kinds->mutex);
}

int weft_kinds_find(struct weft_kinds *kinds, const void *memory,
		    struct weft_kind **kind)
{
	*kind = NULL;
	for (size_t i = 0; i < kinds->count; i++) {
		struct weft_custom *custom = &kinds->custom[i];

		if (custom->calls.recognise(custom->calls.context, memory)) {
			*kind = &custom->kind;
			return 0;
		}
	}
	if (weft_pointer_is_foreign(memory))
		return weft_vector_engine_find(memory, kind);
	if (kinds->cuda_forbidden) {
		*kind = kinds->loopback.find(kinds->loopback.context, memory);
		return 0;
	}
	return kinds->cuda ? weft_cuda_find(kinds->cuda, memory, kind) : 0;
}

static int classify_pieces(struct weft_buffer *buffer, struct weft_kinds *kinds)
{
	buffer->mixed = NULL;
	for (size_t i = 0; i < buffer->count; i++) {
		struct weft_kind *kind;
		int ret =
			weft_kinds_find(kinds, buffer->iov[i].iov_base, &kind);

		if (ret)
			return ret;
		if (kind)
			buffer->mixed = kinds;
	}
	return 0;
}

int weft_buffer_classify(struct weft_buffer *buffer, struct weft_kinds *kinds)
{
	struct weft_view *view = &buffer->view;
	char *first = weft_buffer_base(buffer);
	struct weft_kind *kind;
	int ret;

	if (!buffer->length)
		return 0;
	if (buffer->count > 1)
		return classify_pieces(buffer, kinds);
	if (buffer->count && !first && weft_kinds_any(kinds)) {
		buffer->count = 0;
		*view = (struct weft_view){.anywhere = kinds};
		return 0;
	}
	/* A layout's base may lie outside the allocation. */
	if (!buffer->count && view->layout)
		first = (char *)((uintptr_t)first + view->layout->shape.origin);
	ret = weft_kinds_find(kinds, first, &kind);
	if (ret || !kind)
		return ret;
	if (buffer->count)
		*view = (struct weft_view){.base = first};
	buffer->count = 0;
	view->kind = kind;
	return 0;
}

int weft_region_classify(struct weft_buffer *memory, struct weft_kinds *kinds)
{
	char *base = weft_buffer_base(memory);
	struct weft_kind *kind = NULL;
	int ret = weft_buffer_classify(memory, kinds);

	if (!ret && kinds->cuda_forbidden && memory->length &&
	    (weft_buffer_is_plain(memory) || weft_buffer_is_cuda(memory)))
		ret = weft_cuda_find(kinds->cuda, base, &kind);
	if (!ret && kind) {
		memory->count = 0;
		memory->view = (struct weft_view){.base = base, .kind = kind};
	}
	if (!ret && weft_buffer_is_cuda(memory))
		memory->view.kind->ops->prepare(memory->view.kind);
	return ret;
}
