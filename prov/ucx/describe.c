/* What UCX tells of its contexts and endpoints only in print. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "ucx.h"

enum {
	DESCRIPTION_SIZE = 16384
};

/* Of a line that names a transport and its device, as in "sysv/memory". */
static enum ucx_lane lane_of(const char *line)
{
	if (strstr(line, " tcp/") || strstr(line, ":tcp/"))
		return UCX_LANE_TCP;
	if (strstr(line, "/memory"))
		return UCX_LANE_SHM;
	return strstr(line, "/cuda") || strstr(line, "/rocm") ? UCX_LANE_GPU
							      : UCX_LANE_RDMA;
}

/* The lines are like "resource 3 :  md 2  dev 1  flags -- rc_verbs/rxe0:1". */
struct ucx_resources ucx_context_resources(ucp_context_h context)
{
	char text[DESCRIPTION_SIZE] = "", *rest = text, *line;
	FILE *stream = fmemopen(text, sizeof(text) - 1, "w");
	struct ucx_resources found = {0};

	if (stream) {
		ucp_context_print_info(context, stream);
		fclose(stream);
	}
	while ((line = strsep(&rest, "\n"))) {
		const char *domain = strstr(line, " md ");
		enum ucx_lane lane = lane_of(line);

		if (!domain || !strstr(line, " resource "))
			continue;
		if (lane == UCX_LANE_RDMA)
			found.rdma_domains |=
				UINT64_C(1)
				<< strtoul(domain + strlen(" md "), NULL, 10) %
					   64;
		else if (lane != UCX_LANE_GPU)
			found.has_cpu_lanes = true;
	}
	return found;
}

static bool ends_with(const char *line, const char *end)
{
	return strlen(line) >= strlen(end) &&
	       !strcmp(line + strlen(line) - strlen(end), end);
}

/* The lines are like "lane[0]:  2:sysv/memory.0 md[2] -> md[2]/sysv am". */
struct ucx_lanes ucx_endpoint_lanes(ucp_ep_h ep)
{
	char text[DESCRIPTION_SIZE] = "", *rest = text, *line;
	FILE *stream = fmemopen(text, sizeof(text) - 1, "w");
	struct ucx_lanes found = {.messages = UCX_LANE_RDMA};

	if (stream) {
		ucp_ep_print_info(ep, stream);
		fclose(stream);
	}
	while ((line = strsep(&rest, "\n"))) {
		enum ucx_lane lane;

		/* Braces name the transport that sets the lane up. */
		line[strcspn(line, "{")] = '\0';
		lane = lane_of(line);
		if (!strstr(line, " lane[") || lane == UCX_LANE_GPU)
			continue;
		if (strstr(line, " am ") || ends_with(line, " am"))
			found.messages = lane;
		if (lane != UCX_LANE_RDMA || strstr(line, ":ud_"))
			continue;
		found.reliable++;
		found.has_bulk_rma |= strstr(line, " rma_bw#") != NULL;
		found.has_atomics |= strstr(line, " amo#") != NULL;
	}
	return found;
}
