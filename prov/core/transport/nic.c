/* Choosing among the RDMA ports. */
#include "transport/nic.h"

#include <ctype.h>
#include <stdio.h>
#include <strings.h>
#include <unistd.h>

#include "base/settings.h"
#include "transport/numa.h"

/* A launcher comes before the batch system that it may run under, and torchrun
 * before the MPI launcher that may have started it. */
static const char *const local_rank_variables[] = {
	"LOCAL_RANK",		      /* torchrun, DeepSpeed */
	"OMPI_COMM_WORLD_LOCAL_RANK", /* Open MPI */
	"MV2_COMM_WORLD_LOCAL_RANK",  /* MVAPICH */
	"MPI_LOCALRANKID",	      /* Hydra: MPICH, Intel MPI */
	"PALS_LOCAL_RANKID",	      /* HPE's PALS */
	"PMI_LOCAL_RANK",	      /* Cray PMI */
	"JSM_NAMESPACE_LOCAL_RANK",   /* IBM's jsrun */
	"FLUX_TASK_LOCAL_ID",	      /* Flux */
	"SLURM_LOCALID",	      /* Slurm */
};

bool weft_nic_is_called(const struct weft_nic *nic, const char *name)
{
	char full[WEFT_NIC_NAME] = "";

	weft_append(full, sizeof(full), "%s:%u", nic->device, nic->port);
	return !strcasecmp(name, nic->name) || !strcasecmp(name, full);
}

static bool is_listed(const struct weft_nic *nic, const char *list)
{
	char copy[WEFT_PORTS_SIZE], *rest = copy;

	snprintf(copy, sizeof(copy), "%s", list);
	for (char *name; (name = strsep(&rest, ",; \t"));)
		if (!strcasecmp(name, nic->device) ||
		    weft_nic_is_called(nic, name))
			return true;
	return false;
}

/* A bad setting allows none, and the transport says what is wrong with it. */
static void keep_allowed(struct weft_nics *nics)
{
	char devices[WEFT_PORTS_SIZE] = "", why[WEFT_REASON_SIZE];
	size_t count = nics->count;
	uint64_t port = 0;

	nics->count = 0;
	if (!count ||
	    weft_setting_text("verbs_device", devices, sizeof(devices), why) ||
	    weft_setting_number("verbs_port", 1, UINT8_MAX, &port, why))
		return;
	for (const struct weft_nic *nic = nics->all; count--; nic++)
		if ((!port || nic->port == port) &&
		    (!*devices || is_listed(nic, devices)))
			nics->all[nics->count++] = *nic;
}

static bool are_alike(const struct weft_nic *a, const struct weft_nic *b)
{
	return a->speed == b->speed && a->infiniband == b->infiniband &&
	       !strcmp(a->subnet, b->subnet);
}

/* The fastest, then the most numerous, then InfiniBand. */
static uint64_t merit(const struct weft_nics *nics, const struct weft_nic *nic)
{
	uint64_t alike = 0;

	for (size_t i = 0; i < nics->count; i++)
		alike += are_alike(nic, &nics->all[i]);
	return (nic->speed * (WEFT_NICS_MAX + 1) + alike) * 2 + nic->infiniband;
}

/* Nothing here depends on the process, so that all ranks agree. */
static void mark_fabric(struct weft_nics *nics)
{
	const struct weft_nic *best = nics->all;

	for (size_t i = 1; i < nics->count; i++)
		if (merit(nics, &nics->all[i]) > merit(nics, best))
			best = &nics->all[i];
	for (size_t i = 0; i < nics->count; i++) {
		nics->all[i].on_fabric = are_alike(&nics->all[i], best);
		nics->fabric += nics->all[i].on_fabric;
	}
}

static void measure_distances(struct weft_nics *nics)
{
	uint8_t distances[WEFT_NODES_MAX];

	weft_numa_distances(distances);
	for (size_t i = 0; i < nics->count; i++) {
		struct weft_nic *nic = &nics->all[i];
		bool known = nic->node >= 0 && nic->node < WEFT_NODES_MAX &&
			     distances[nic->node];

		nic->distance =
			known ? distances[nic->node] : WEFT_DISTANCE_LOCAL;
	}
}

static int compare(const void *first, const void *second)
{
	const struct weft_nic *a = first, *b = second;

	if (a->on_fabric != b->on_fabric)
		return b->on_fabric - a->on_fabric;
	if (a->distance != b->distance)
		return (int)a->distance - (int)b->distance;
	return strverscmp(a->name, b->name);
}

struct weft_nics *weft_nics_rank(void)
{
	struct weft_nics *nics = malloc(sizeof(*nics));

	if (!nics)
		return NULL;
	weft_nics_scan(nics);
	keep_allowed(nics);
	if (!nics->count)
		return nics;
	mark_fabric(nics);
	measure_distances(nics);
	qsort(nics->all, nics->count, sizeof(*nics->all), compare);
	while (nics->nearest < nics->fabric &&
	       nics->all[nics->nearest].distance == nics->all->distance)
		nics->nearest++;
	return nics;
}

static size_t local_rank(const struct weft_nics *nics)
{
	for (size_t i = 0; i < weft_count(local_rank_variables); i++) {
		const char *value = getenv(local_rank_variables[i]);

		if (value && isdigit((unsigned char)*value))
			return strtoul(value, NULL, 10);
	}
	/* Two hosts may be cabled port to port.  Only a common InfiniBand
	 * subnet shows that any port will do. */
	return nics->all->infiniband ? (size_t)getpid() : 0;
}

/*
 * Ranks that share their nearest ports have consecutive numbers or, if they
 * were dealt out to the sockets in turn, every `groups`th.  The latter would
 * keep meeting the same ports, so each full cycle starts one port later.
 */
size_t weft_nics_turn(const struct weft_nics *nics)
{
	size_t ports = nics->nearest, groups, cycle, rank;

	if (ports < 2)
		return 0;
	rank = local_rank(nics);
	groups = (nics->fabric + ports - 1) / ports;
	for (cycle = ports; cycle % groups;)
		cycle += ports;
	if (cycle < ports * groups)
		rank += rank / cycle;
	return rank % ports;
}

void weft_nics_list(const struct weft_nics *nics, size_t first,
		    bool with_neighbours, char *ports)
{
	size_t count =
		with_neighbours && first < nics->nearest ? nics->nearest : 1;

	*ports = '\0';
	for (size_t i = 0; i < count && first < nics->count; i++) {
		const struct weft_nic *nic =
			&nics->all[i ? (first + i) % count : first];

		if (strlen(ports) + strlen(nic->device) + sizeof(",:255") >
		    WEFT_PORTS_SIZE)
			break;
		weft_append(ports, WEFT_PORTS_SIZE, "%s%s:%u", i ? "," : "",
			    nic->device, nic->port);
	}
}
