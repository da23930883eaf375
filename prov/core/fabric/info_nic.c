/* An entry for each NIC, and the ports that a domain on such an entry uses. */
#include <link.h>
#include <pthread.h>
#include <strings.h>

#include "base/log.h"
#include "ep/domain.h"
#include "fabric/info.h"
#include "fabric/nic.h"

/* The open domains that have a NIC's neighbours as well, and that NIC. */
static struct {
	pthread_mutex_t mutex;
	unsigned int domains;
	char nic[WEFT_NIC_NAME];
} holders = {.mutex = PTHREAD_MUTEX_INITIALIZER};

static bool names_nic(const char *name)
{
	return name && strcasecmp(name, WEFT_NAME) != 0 &&
	       !weft_names_interface(name);
}

/* By its name, or by a description that is not from the default list. */
static bool singles_out_nic(const struct fi_info *info)
{
	return names_nic(info->domain_attr->name) ||
	       (info->nic && !weft_fid_nic_was_offered(info->nic));
}

static int is_open_mpi(struct dl_phdr_info *object, size_t size, void *unused)
{
	return !!strstr(object->dlpi_name, "libopen-pal");
}

/* Open MPI indexes the near entries by rank.  If they were rotated by rank too,
 * the two would add up, and half of the NICs would get nobody. */
static size_t first_entry(const struct weft_nics *nics)
{
	return nics->nearest < 2 || dl_iterate_phdr(is_open_mpi, NULL)
		       ? 0
		       : weft_nics_turn(nics);
}

static bool refuse(const char *name, const struct weft_nics *nics)
{
	char offered[WEFT_REASON_SIZE] = WEFT_NAME;

	for (size_t i = 0; i < nics->count; i++)
		weft_append(offered, sizeof(offered), ", %s",
			    nics->all[i].name);
	if (!names_nic(name))
		return weft_hint_refuse("nic", "another NIC", offered);
	return weft_hint_refuse("domain_attr->name", name, offered);
}

/* Adds a copy of `model` at *tail. */
static int add_entry(const struct fi_info *model, const char *name,
		     const struct weft_nic *nic, bool offered,
		     struct fi_info **tail)
{
	struct fi_info *entry = fi_dupinfo(model);

	*tail = entry;
	if (!entry)
		return -FI_ENOMEM;
	entry->domain_attr->name = strdup(name);
	if (nic)
		entry->nic = weft_fid_nic_create(nic, offered);
	return entry->domain_attr->name && (!nic || entry->nic) ? 0
								: -FI_ENOMEM;
}

/* Whether `nic` is the domain's preferred one, or it has none. */
static bool leads(const struct weft_nic *nic, struct fid_domain *domain)
{
	const char *ports = weft_domain_of(domain)->selection.rdma_ports;
	char first[WEFT_NIC_NAME] = "";

	weft_append(first, sizeof(first), "%.*s", (int)strcspn(ports, ","),
		    ports);
	return !*first || weft_nic_is_called(nic, first);
}

static bool is_asked_for(const struct fi_info *hints,
			 const struct weft_nic *nic)
{
	const struct fi_domain_attr *domain = hints->domain_attr;

	if (names_nic(domain->name) && !weft_nic_is_called(nic, domain->name))
		return false;
	if (domain->domain && !leads(nic, domain->domain))
		return false;
	return !hints->nic || weft_fid_nic_matches(hints->nic, nic);
}

static int add_nics(const struct fi_info *hints, const struct weft_nics *nics,
		    const struct fi_info *model, struct fi_info **tail)
{
	const char *name = hints->domain_attr->name;
	bool asked = names_nic(name) || hints->nic;
	bool offered = !asked || weft_fid_nic_was_offered(hints->nic);
	/* Middleware spreads ranks over whatever it is shown. */
	size_t count = asked || hints->domain_attr->domain ? nics->count
							   : nics->fabric;
	size_t first = first_entry(nics);

	for (size_t i = 0; i < count; i++) {
		const struct weft_nic *nic =
			&nics->all[i < nics->nearest
					   ? (first + i) % nics->nearest
					   : i];
		int ret;

		if (!is_asked_for(hints, nic))
			continue;
		/* libfabric 2 drops an entry whose name is not the hint's. */
		ret = add_entry(model, name ? name : nic->name, nic, offered,
				tail);
		if (ret)
			return ret;
		if (model->domain_attr->domain &&
		    !leads(nic, model->domain_attr->domain))
			(*tail)->domain_attr->domain = NULL;
		tail = &(*tail)->next;
	}
	return 0;
}

/* The entry that leaves the choice of NIC to Weft. */
static int add_general(const struct weft_query *query,
		       const struct weft_nics *nics,
		       const struct fi_info *model, struct fi_info **tail)
{
	const char *asked = query->hints.domain_attr->name, *name = WEFT_NAME;
	const char *interface = query->interface;
	const struct weft_nic *nic = NULL;

	if (weft_has_assumed_name() && *interface &&
	    (!asked || weft_names_interface(asked)))
		name = interface;
	if (asked && strcasecmp(asked, name) != 0) {
		weft_hint_refuse("domain_attr->name", asked, name);
		return -FI_ENODATA;
	}
	if (nics->count)
		nic = &nics->all[weft_nics_turn(nics)];
	else if (query->has_card)
		nic = &query->card;
	return add_entry(model, name, nic, true, tail);
}

static int add_entries(const struct weft_query *query,
		       const struct weft_nics *nics,
		       const struct fi_info *model, struct fi_info **list)
{
	const struct fi_info *hints = &query->hints;
	const char *name = hints->domain_attr->name;
	int ret;

	if (!names_nic(name) &&
	    (!nics->count || (name && !singles_out_nic(hints))))
		return add_general(query, nics, model, list);
	ret = add_nics(hints, nics, model, list);
	if (ret || name || hints->nic || !weft_has_assumed_name())
		return ret || *list || refuse(name, nics) ? ret : -FI_ENODATA;
	/* Callers of an assumed name search the list for their interface. */
	while (*list)
		list = &(*list)->next;
	return add_general(query, nics, model, list);
}

int weft_info_nics(const struct weft_query *query, const struct fi_info *model,
		   struct fi_info **info)
{
	struct weft_nics *nics = query->selection.rdma
					 ? weft_nics_rank()
					 : calloc(1, sizeof(*nics));
	struct fi_info *list = NULL;
	int ret = nics ? add_entries(query, nics, model, &list) : -FI_ENOMEM;

	free(nics);
	if (ret)
		fi_freeinfo(list);
	else
		*info = list;
	return ret;
}

/* An application that opens a domain for each NIC stripes by itself. */
static bool claim_neighbours(const struct weft_nic *nic)
{
	bool granted;

	pthread_mutex_lock(&holders.mutex);
	granted = !holders.domains || !strcmp(holders.nic, nic->name);
	if (granted && !holders.domains++)
		memcpy(holders.nic, nic->name, sizeof(holders.nic));
	pthread_mutex_unlock(&holders.mutex);
	return granted;
}

static void release_neighbours(void)
{
	pthread_mutex_lock(&holders.mutex);
	holders.domains--;
	pthread_mutex_unlock(&holders.mutex);
}

static int configure_on(const struct weft_nics *nics,
			const struct fi_info *info,
			struct weft_settings *settings,
			struct weft_selection *selection)
{
	const char *name = info->domain_attr->name;
	char ports[WEFT_PORTS_SIZE];
	size_t index = 0;
	bool neighbours;
	int ret;

	while (index < nics->count &&
	       !(names_nic(name)
			 ? weft_nic_is_called(&nics->all[index], name)
			 : weft_fid_nic_matches(info->nic, &nics->all[index])))
		index++;
	if (index == nics->count) {
		refuse(name, nics);
		return -FI_EINVAL;
	}
	neighbours = index < nics->nearest &&
		     weft_fid_nic_was_offered(info->nic) &&
		     claim_neighbours(&nics->all[index]);
	weft_nics_list(nics, index, neighbours, ports);
	ret = weft_configure(ports, settings, selection);
	if (!ret)
		selection->holds_neighbours = neighbours;
	else if (neighbours)
		release_neighbours();
	return ret;
}

int weft_info_configure(const struct fi_info *info,
			struct weft_settings *settings,
			struct weft_selection *selection)
{
	struct weft_nics *nics;
	int ret;

	if (!singles_out_nic(info))
		return weft_configure(NULL, settings, selection);
	nics = weft_nics_rank();
	ret = nics ? configure_on(nics, info, settings, selection) : -FI_ENOMEM;
	free(nics);
	return ret;
}

void weft_info_release(const struct weft_selection *selection)
{
	if (selection->holds_neighbours)
		release_neighbours();
}
