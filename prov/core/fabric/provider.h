/* The objects above a domain, and what the rest of this layer needs of them. */
#ifndef WEFT_FABRIC_PROVIDER_H
#define WEFT_FABRIC_PROVIDER_H

#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>

#include "transport/selection.h"

enum {
	WEFT_INJECT_SIZE = 4096,
	WEFT_MIN_MULTI_RECV = 64,
	/* For datagrams that find no receive, as a UDP socket has. */
	WEFT_DATAGRAM_BUFFER = 256 << 10,
	WEFT_QUEUE_SIZE = 16384, /* operations in flight to one peer */
};

#define WEFT_TX_FLAGS                                                          \
	(FI_COMPLETION | FI_INJECT | FI_INJECT_COMPLETE |                      \
	 FI_TRANSMIT_COMPLETE | FI_DELIVERY_COMPLETE | FI_MATCH_COMPLETE)
#define WEFT_RX_FLAGS (FI_COMPLETION | FI_MULTI_RECV)

/* The capabilities and flags of data calls.  Programs pass them to calls where
 * they mean nothing. */
#define WEFT_CALL_BITS ((uint64_t)UINT32_MAX)

/* The orders that are kept only when asked for. */
#define WEFT_RMA_ORDERS                                                        \
	(FI_ORDER_RAR | FI_ORDER_RAW | FI_ORDER_WAR | FI_ORDER_WAW |           \
	 FI_ORDER_RMA_RAR | FI_ORDER_RMA_RAW | FI_ORDER_RMA_WAR |              \
	 FI_ORDER_RMA_WAW)
#define WEFT_SEND_AFTER_RMA (FI_ORDER_SAR | FI_ORDER_SAW)
#define WEFT_RMA_AFTER_SEND (FI_ORDER_RAS | FI_ORDER_WAS)
#define WEFT_SEND_RMA_ORDERS (WEFT_SEND_AFTER_RMA | WEFT_RMA_AFTER_SEND)

struct weft_ep;
struct weft_event;

struct weft_fabric {
	struct fid_fabric fid;
	atomic_uint users; /* its domains, event queues and passive endpoints */
};

/* Reads the settings and calls weft_select_on.  Complains if either fails. */
int weft_configure(const char *rdma_ports, struct weft_settings *settings,
		   struct weft_selection *selection);

int weft_getinfo(uint32_t version, const char *node, const char *service,
		 uint64_t flags, const struct fi_info *hints,
		 struct fi_info **info);
int weft_fabric_open(struct fi_fabric_attr *attr, struct fid_fabric **fabric,
		     void *context);

int weft_eq_open(struct fid_fabric *fabric, struct fi_eq_attr *attr,
		 struct fid_eq **eq, void *context);
/* NULL if `fid` is not one of our event queues.  Otherwise it cannot be closed
 * before weft_eq_drop, which also takes NULL. */
struct weft_eq *weft_eq_hold(struct fid *fid);
void weft_eq_drop(struct weft_eq *eq);
int weft_eq_post(struct weft_eq *eq, uint32_t event,
		 const struct fi_eq_entry *entry);
int weft_eq_post_error(struct weft_eq *eq, const struct fi_eq_err_entry *entry);
/* Takes over `info`, if it succeeds. */
int weft_eq_post_cm(struct weft_eq *eq, uint32_t type, struct fid *fid,
		    struct fi_info *info, const void *data, size_t size);
int weft_eq_post_event(struct weft_eq *eq, const struct weft_event *event);
struct fid *weft_eq_fid(struct weft_eq *eq);
/* Has reading the queue poll an endpoint that the service thread may not. */
void weft_eq_add_polled(struct weft_eq *eq, struct weft_ep *ep);
/* These two take NULL too.  The second drops the events of what has closed. */
void weft_eq_remove_polled(struct weft_eq *eq, struct weft_ep *ep);
void weft_eq_forget(struct weft_eq *eq, const struct fid *fid);
int weft_eq_trywait(struct fid *fid);

int weft_pep_open(struct fid_fabric *fabric, struct fi_info *info,
		  struct fid_pep **result, void *context);

int weft_domain_open(struct fid_fabric *fabric, struct fi_info *info,
		     struct fid_domain **result, void *context);
int weft_cq_trywait(struct fid *fid);
int weft_cntr_trywait(struct fid *fid);

#endif
