#include "crowd.h"

#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

#include "lane.h"
#include "link.h"
#include "options.h"

/* Some providers allocate megabytes for an endpoint with default queues. */
enum {
	IDLE_QUEUE_SIZE = 16
};

struct crowd {
	struct site site;
	size_t count;
	struct port ports[];
};

static void allow_many_files(void)
{
	struct rlimit limit;

	if (!getrlimit(RLIMIT_NOFILE, &limit)) {
		limit.rlim_cur = limit.rlim_max;
		setrlimit(RLIMIT_NOFILE, &limit);
	}
}

/* Weft reads its settings as a domain opens. */
static void open_idle_site(struct site *site, const struct fi_info *info)
{
	const char *variable = "FI_WEFT_TRANSPORT";
	const char *setting = getenv(variable);
	char *usual = strdup(setting ? setting : "");

	if (!usual)
		fail("out of memory");
	if (options.peer_transport)
		setenv(variable, options.peer_transport, 1);
	site_open(site, info, NULL);
	if (options.peer_transport)
		setenv(variable, usual, 1);
	free(usual);
	site->info->tx_attr->size = IDLE_QUEUE_SIZE;
	site->info->rx_attr->size = IDLE_QUEUE_SIZE;
}

static void greet(struct port *measured, struct port *idle, size_t index)
{
	struct lane first, second;

	lane_open(&first, leader ? measured : idle, index, false);
	lane_open(&second, leader ? idle : measured, index, false);
	lane_meet_crosswise(&first, &second);
	lane_close(&first);
	lane_close(&second);
}

struct crowd *crowd_open(struct port *measured, size_t count)
{
	struct crowd *crowd =
		allocate(1, sizeof(*crowd) + count * sizeof(struct port));

	allow_many_files();
	open_idle_site(&crowd->site, measured->site->info);
	crowd->count = count;
	for (size_t i = 0; i < count; i++) {
		guard_step("connecting idle peer %zu on %s", i + 1,
			   crowd->site.info->fabric_attr->prov_name);
		port_open(&crowd->ports[i], &crowd->site);
		greet(measured, &crowd->ports[i], i + 1);
	}
	return crowd;
}

void crowd_close(struct crowd *crowd)
{
	for (size_t i = 0; i < crowd->count; i++)
		port_close(&crowd->ports[i]);
	site_close(&crowd->site);
	free(crowd);
}
