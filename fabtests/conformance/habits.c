/* What programs get away with on libfabric's own providers, and so rely on. */
#include <string.h>

#include "common.h"

/* Reads the next error into an entry that was never initialised. */
static void read_error_carelessly(struct node *node, int code)
{
	struct fi_cq_err_entry error;
	struct fi_cq_tagged_entry entry;
	unsigned int turns = 0;

	while (fi_cq_read(node->rx, &entry, 1) != -FI_EAVAIL)
		test_pause(&turns, "an error completion");
	memset(&error, 0x5a, sizeof(error));
	EQUAL(fi_cq_readerr(node->rx, &error, 0), 1);
	EQUAL(error.err, code);
	EQUAL(error.err_data_size, 0);
	CHECK(!strcmp(fi_cq_strerror(node->rx, error.prov_errno, error.err_data,
				     NULL, 0),
		      fi_strerror(code)));
}

TEST(habits, routine_errors_leave_err_data_alone, 1, .weft_only = true)
{
	struct node *node = START(.caps = FI_TAGGED);
	struct fi_context2 context;
	struct fi_msg_tagged peek = {.addr = FI_ADDR_UNSPEC,
				     .context = &context};

	OK(fi_trecvmsg(node->ep, &peek, FI_PEEK));
	read_error_carelessly(node, FI_ENOMSG);
	OK(fi_trecv(node->ep, NULL, 0, NULL, FI_ADDR_UNSPEC, 0, 0, &context));
	OK(fi_cancel(&node->ep->fid, &context));
	read_error_carelessly(node, FI_ECANCELED);
}

/* A server that is told FI_AV_TABLE may take each new client for address 0. */
TEST(habits, av_type_stays_open, 1, .weft_only = true)
{
	EQUAL(START(.caps = FI_MSG)->info->domain_attr->av_type, FI_AV_UNSPEC);
}
