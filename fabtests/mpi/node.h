/*
 * One endpoint of a test process.  The processes meet through files, so that
 * neither MPI nor a socket is involved.  Any failure exits.
 */
#ifndef WEFT_TEST_NODE_H
#define WEFT_TEST_NODE_H

#include <stdbool.h>

#include <rdma/fi_domain.h>

#define REQUIRE(condition) require(condition, #condition, __FILE__, __LINE__)

/* The same in every process, but for the index. */
struct party {
	const char *folder;
	int index, size;
};

struct node {
	struct party party;
	const char *name; /* pairs it with nodes of other processes */
	int barriers;
	struct fi_info *info;
	struct fid_fabric *fabric;
	struct fid_domain *domain;
	struct fid_av *av; /* party member i is address i */
	struct fid_cq *cq;
	struct fid_ep *ep;
};

void require(bool condition, const char *text, const char *file, int line);

/* From the arguments SCENARIO FOLDER INDEX SIZE. */
struct party party_from(int argc, char **argv);
void party_announce(const struct party *party, const char *event);
void party_await(const struct party *party, const char *event, int index);

/* Enables the endpoint and publishes its address.  MPI is not opened yet. */
void node_enable(struct node *node, const struct party *party, const char *name,
		 uint32_t address_format);
void node_insert_all(struct node *node);
/* Keeps polling while it waits. */
void node_barrier(struct node *node);
/* Takes one completion, and returns its error after printing the text. */
int node_wait(struct node *node);
/* Requires an error completion. */
void node_send_in_vain(struct node *node, fi_addr_t to);
void node_close(struct node *node);

/* Each needs the whole party, and checks what it moved. */
void traffic_messages(struct node *node);
void traffic_rma(struct node *node);
void traffic_atomics(struct node *node, enum fi_datatype type);
void traffic_all(struct node *node);

#endif
