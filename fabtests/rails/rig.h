/*
 * Two processes joined by two networks, 0 and 1, that do not reach each other.
 * On tcp each process is a host with the interfaces rail0 and rail1.  On verbs
 * and ucx both are in the guest, with WITH_RXE_DEVICES=4.
 */
#ifndef RAILS_RIG_H
#define RAILS_RIG_H

#include "../network/lan.h"

#define RAIL_CASE(group, title) LAN_CASE(group, title, 2)

bool rig_is_tcp(void);
/* Long enough to be striped, and short enough for the guest. */
size_t rig_long_size(void);

/* Collective, and before libfabric.  The process may use both networks. */
void rig_enter(void);
/* Before libfabric: it may use only these, such as "1" or "10". */
void rig_use(const char *networks);
/* Collective: connects, and leaves time for every lane to come up. */
void rig_settle(struct node *node);
/* Collective: that, on a new endpoint. */
struct node *rig_start(void);

/* The process that calls one of these acts for both.  In a guest that is older
 * than Linux 6.12, a cut is a jam. */
void rig_cut(int network);
/* The links stay up, and lose every packet. */
void rig_jam(int network);
void rig_mend(int network);

/* What the kernel has counted on this process's end, both ways. */
uint64_t rig_wire_bytes(int network);

/* Collective: a checked message from rank 0 to rank 1, or back. */
void rig_send(struct node *node, int sender, size_t size);
/* Collective: both networks, or only one, carry their share of that. */
void rig_expect_both(struct node *node);
void rig_expect_only(struct node *node, int network);

#endif
