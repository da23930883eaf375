#include "transport/pd.h"

void weft_pds_init(struct weft_pds *pds, const struct weft_selection *selection,
		   const struct weft_host *host)
{
	pthread_mutex_init(&pds->mutex, NULL);
	pds->selection = selection;
	pds->host = host;
}

void weft_pds_destroy(struct weft_pds *pds)
{
	for (size_t i = 0; i < WEFT_ROUTE_MAX; i++)
		if (pds->all[i].open && pds->all[i].info.pd)
			pds->all[i].ops.close_pd(pds->all[i].info.pd);
	pthread_mutex_destroy(&pds->mutex);
}

static int open_slot(struct weft_pds *pds, size_t index, char *why)
{
	struct weft_pd_slot *slot = &pds->all[index];
	int ret = weft_selection_load(pds->selection, index, pds->host,
				      &slot->ops, &slot->info, why);

	slot->info.flags &= ~WEFT_ON_RAILS;
	if (!ret && slot->info.flags & WEFT_TRANSPORT_RAILS && pds->open_rails)
		ret = pds->open_rails(slot, pds->settings, why);
	if (!ret && slot->ops.open_pd) {
		ret = slot->ops.open_pd(&slot->info, &slot->handle, why);
		slot->info.pd = slot->handle;
	}
	slot->open = !ret;
	return ret;
}

int weft_pds_open(struct weft_pds *pds, size_t index, char *why)
{
	int ret = 0;

	pthread_mutex_lock(&pds->mutex);
	if (!pds->all[index].open)
		ret = open_slot(pds, index, why);
	pthread_mutex_unlock(&pds->mutex);
	return ret;
}
