/*
 * This host's RDMA ports, which of them a job should use, and how near each is.
 * All comes from sysfs, so that no transport need be loaded.
 */
#ifndef WEFT_TRANSPORT_NIC_H
#define WEFT_TRANSPORT_NIC_H

#include "base/common.h"

enum {
	WEFT_NICS_MAX = 64,
	WEFT_DEVICE_NAME = 64,
	WEFT_NIC_NAME = WEFT_DEVICE_NAME + 8,
};

/* An active InfiniBand or RoCE port that this process may open, or a network
 * interface.  What the kernel does not tell is empty or 0. */
struct weft_nic {
	char name[WEFT_NIC_NAME]; /* "mlx5_0" for port 1, else "mlx4_0:2" */
	char device[WEFT_DEVICE_NAME];
	unsigned int port;

	char driver[32], firmware[64];
	char vendor_id[8], device_id[8]; /* "0x15b3" */
	char pci[16];			 /* "0000:17:00.0" */
	int node;			 /* NUMA node, or -1 */

	bool infiniband;
	char address[64]; /* its GID, or on RoCE its MAC address */
	char subnet[40];  /* InfiniBand's prefix and subnet manager */
	uint64_t speed;	  /* bits a second */
	size_t mtu;

	/* Set by weft_nics_rank. */
	bool on_fabric;	       /* of the job's kind, rate and subnet */
	unsigned int distance; /* from this thread's CPUs; 10 is local */
};

struct weft_nics {
	size_t count;
	/* Set by weft_nics_rank: the first `fabric` are on the fabric, and the
	 * first `nearest` of those are equally near. */
	size_t fabric, nearest;
	struct weft_nic all[WEFT_NICS_MAX];
};

/* Lists the ports by name.  Asking a port costs a firmware call, so once any is
 * found the answer is kept until weft_nics_forget. */
void weft_nics_scan(struct weft_nics *nics);
void weft_nics_forget(void);

/* Describes the card of a network interface.  False if it has none on PCI. */
bool weft_nic_of_interface(const char *interface, struct weft_nic *nic);

/* Scans, keeps what the settings allow, and sorts: those on the fabric first,
 * then by distance, then by name.  The caller frees it.  NULL without memory.
 */
struct weft_nics *weft_nics_rank(void);
/* Which of the nearest this process should prefer, so that a host's processes
 * spread evenly. */
size_t weft_nics_turn(const struct weft_nics *nics);
/* Takes "mlx5_0" or "mlx5_0:1", in any case. */
bool weft_nic_is_called(const struct weft_nic *nic, const char *name);
/* Fills weft_transport_info.rdma_ports with all[first] and, if it is one of the
 * nearest and `with_neighbours`, the rest of those. */
void weft_nics_list(const struct weft_nics *nics, size_t first,
		    bool with_neighbours, char *ports);

#endif
