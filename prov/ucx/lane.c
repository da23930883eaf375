/* What carries a connection, and so how its large payloads move best. */
#include <stdio.h>
#include <string.h>

#include "ucx.h"

/* Bulk saves a copy at a price: a round trip, and on RDMA a registration. */
static const struct {
	const char *name;
	size_t bulk_min;
} lanes[] = {
	[UCX_LANE_RDMA] = {"RDMA", 256 << 10},
	[UCX_LANE_TCP] = {"TCP", 256 << 10},
	[UCX_LANE_SHM] = {"shared memory", 32 << 10},
};

/* UCX 1.13 tells an endpoint's lanes only in print, the first of them as in
 * "lane[0]:  2:sysv/memory.0 md[2] -> ...". */
static enum ucx_lane first_lane(char *description)
{
	char *line = strstr(description, "lane[0]");

	if (!line)
		return UCX_LANE_RDMA;
	line[strcspn(line, "\n")] = '\0';
	if (strstr(line, ":tcp/"))
		return UCX_LANE_TCP;
	return strstr(line, "/memory") ? UCX_LANE_SHM : UCX_LANE_RDMA;
}

void ucx_lane_identify(struct weft_conn *conn)
{
	char description[2048] = "";
	FILE *stream = fmemopen(description, sizeof(description) - 1, "w");

	if (stream) {
		ucp_ep_print_info(conn->ep, stream);
		fclose(stream);
	}
	conn->lane = first_lane(description);
	conn->bulk_min = conn->iface->bulk_min ? conn->iface->bulk_min
					       : lanes[conn->lane].bulk_min;
	ucx_host->log(WEFT_LOG_INFO, "UCX reaches a peer by %s",
		      lanes[conn->lane].name);
}

enum weft_bulk ucx_plan(struct weft_conn *conn, size_t length)
{
	return length < conn->bulk_min ? WEFT_BULK_FRAMES : WEFT_BULK_GET;
}
