/* What the interfaces of one domain share on one port. */
#ifndef VERBS_PD_H
#define VERBS_PD_H

#include <pthread.h>
#include <stdatomic.h>
#include <sys/queue.h>

#include <weft/transport.h>

#include "port.h"

/* What verbs_copy uses.  All NULL until it does. */
struct verbs_loopback {
	struct ibv_mr *bounce;
	struct ibv_cq *cq;
	struct ibv_qp *qp;
};

struct weft_pd {
	struct ibv_pd *ibv;
	struct verbs_settings settings;
	struct verbs_port port;
	uint32_t on_demand; /* the IBV_ODP_SUPPORT_* bits of RC queue pairs */
	atomic_bool warned_of_pinning;
	/* What peers read to flush their writes, and where our reads land. */
	struct ibv_mr *flush_word, *flush_sink;

	pthread_mutex_t loopback_mutex;
	struct verbs_loopback loopback;

	pthread_mutex_t mutex; /* for `ifaces`, and to read the events */
	LIST_HEAD(, weft_iface) ifaces;
};

int verbs_query(const struct weft_host *host, struct weft_transport_info *info,
		char *why);
int verbs_open_pd(struct weft_transport_info *info, struct weft_pd **out,
		  char *why);
void verbs_close_pd(struct weft_pd *pd);

/* copy.c */
int verbs_copy(struct weft_pd *pd, struct weft_memory *memory, void *registered,
	       void *host, size_t length, int to_host);
void verbs_loopback_close(struct verbs_loopback *loopback);

#endif
