/* What middleware asks for.  Each answer must also give a working endpoint.
 * Middleware that is refused FI_HMEM asks again without it. */
#include "ask.h"

#define BASIC (FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY)
#define REACH (FI_LOCAL_COMM | FI_REMOTE_COMM)

static struct fi_info *rdm_hints(uint64_t caps, int mr_mode)
{
	struct fi_info *hints = WITH(caps, caps);

	hints->mode = FI_CONTEXT | FI_CONTEXT2;
	hints->ep_attr->type = FI_EP_RDM;
	hints->domain_attr->mr_mode = mr_mode;
	return hints;
}

static void order(struct fi_info *hints, uint64_t bits)
{
	hints->tx_attr->msg_order = hints->rx_attr->msg_order = bits;
}

static struct fi_info *serve(struct fi_info *hints, uint32_t version)
{
	struct fi_info *info =
		granted(&(struct question){.hints = hints, .version = version});
	const struct fi_domain_attr *asked = hints->domain_attr;
	const struct fi_domain_attr *given = info->domain_attr;

	EQUAL(info->caps & hints->caps, hints->caps);
	EQUAL(info->mode, 0);
	EQUAL(given->mr_mode & ~asked->mr_mode, 0);
	CHECK(!asked->threading || given->threading == asked->threading);
	CHECK(!asked->data_progress ||
	      given->data_progress == asked->data_progress);
	CHECK(!asked->av_type || given->av_type == asked->av_type);
	EQUAL(info->tx_attr->op_flags, hints->tx_attr->op_flags);
	exercise(info);
	return info;
}

static void open_mpi_mtl(uint32_t version, uint64_t caps, int mr_mode,
			 enum fi_threading threading)
{
	struct fi_info *hints =
		rdm_hints(FI_TAGGED | FI_DIRECTED_RECV | REACH | caps, mr_mode);

	order(hints, FI_ORDER_SAS);
	hints->tx_attr->op_flags = hints->rx_attr->op_flags = FI_COMPLETION;
	hints->domain_attr->cq_data_size = 4;
	hints->domain_attr->av_type = FI_AV_MAP;
	hints->domain_attr->resource_mgmt = FI_RM_ENABLED;
	hints->domain_attr->threading = threading;
	/* Each leading zero would cost it a bit of the communicator. */
	EQUAL(serve(hints, version)->ep_attr->mem_tag_format >> 63, 1);
}

TEST(consumers, open_mpi_4_mtl, 1)
{
	open_mpi_mtl(FI_VERSION(1, 5), 0, 0, FI_THREAD_DOMAIN);
	open_mpi_mtl(FI_VERSION(1, 5), 0, 0, FI_THREAD_SAFE);
}

TEST(consumers, open_mpi_5_mtl, 1)
{
	open_mpi_mtl(FI_VERSION(1, 18), FI_MSG | hmem(),
		     FI_MR_ALLOCATED | FI_MR_HMEM, FI_THREAD_DOMAIN);
	open_mpi_mtl(FI_VERSION(1, 9), FI_MSG, FI_MR_ALLOCATED, FI_THREAD_SAFE);
}

TEST(consumers, open_mpi_4_btl, 1)
{
	struct fi_info *hints = rdm_hints(FI_RMA | FI_ATOMIC, BASIC), *info;

	hints->tx_attr->op_flags = FI_DELIVERY_COMPLETE;
	info = serve(hints, FI_VERSION(1, 5));
	/* So it opens a scalable endpoint. */
	CHECK(info->domain_attr->max_ep_tx_ctx > 1);
	START(.info = info, .av_type = FI_AV_MAP);
}

TEST(consumers, open_mpi_5_btl, 1)
{
	struct fi_info *hints = rdm_hints(FI_RMA | FI_ATOMIC | hmem(),
					  BASIC | FI_MR_ENDPOINT | FI_MR_HMEM);
	struct node *mtl = OPEN(.caps = FI_TAGGED | FI_MSG);

	hints->tx_attr->op_flags = FI_DELIVERY_COMPLETE | FI_COMPLETION;
	hints->domain_attr->domain = mtl->domain;
	struct fi_info *info = serve(hints, FI_VERSION(1, 18));

	CHECK(info->domain_attr->domain == mtl->domain);
	START(.info = info, .domain_of = mtl, .av_type = FI_AV_MAP);
}

TEST(consumers, mpich, 1)
{
	const struct fi_info *all = GRANTED(NULL);
	struct fi_info *hints = rdm_hints(all->caps, all->domain_attr->mr_mode |
							     FI_MR_ENDPOINT);

	CHECK(all->caps & FI_MSG && all->caps & FI_MULTI_RECV);
	order(hints, FI_ORDER_SAS | FI_ORDER_ATOMIC_RAR | FI_ORDER_ATOMIC_RAW |
			     FI_ORDER_ATOMIC_WAR | FI_ORDER_ATOMIC_WAW);
	hints->tx_attr->op_flags = FI_DELIVERY_COMPLETE | FI_COMPLETION;
	hints->rx_attr->op_flags = FI_COMPLETION;
	hints->ep_attr->mem_tag_format = 0x00c000007fffffff;
	hints->domain_attr->threading = FI_THREAD_DOMAIN;
	hints->domain_attr->data_progress = FI_PROGRESS_MANUAL;
	hints->domain_attr->control_progress = FI_PROGRESS_MANUAL;
	hints->domain_attr->av_type = FI_AV_TABLE;
	hints->domain_attr->resource_mgmt = FI_RM_ENABLED;
	hints->domain_attr->cq_data_size = 4;
	EQUAL(serve(hints, 0)->ep_attr->mem_tag_format, 0x00c000007fffffff);
}

TEST(consumers, sandia_openshmem, 1)
{
	struct fi_info hints = *rdm_hints(FI_RMA | FI_ATOMIC | FI_RMA_EVENT, 0);

	hints.rx_attr = NULL;
	hints.tx_attr->inject_size = 16;
	hints.tx_attr->op_flags = FI_DELIVERY_COMPLETE;
	hints.domain_attr->data_progress = FI_PROGRESS_AUTO;
	serve(&hints, FI_VERSION(1, 5));
}

TEST(consumers, gasnet, 1)
{
	const uint64_t caps = FI_MSG | FI_MULTI_RECV | FI_RMA;
	struct fi_info *rma = rdm_hints(FI_RMA, BASIC | FI_MR_ENDPOINT);

	serve(rdm_hints(caps, BASIC | FI_MR_ENDPOINT), FI_VERSION(1, 5));
	serve(rdm_hints(caps | hmem(), BASIC | FI_MR_ENDPOINT | FI_MR_HMEM), 0);
	rma->mode = 0;
	struct node *first = exercise(serve(rma, FI_VERSION(1, 5)));

	for (int i = 0; i < 2; i++)
		START(.info = first->info, .queues_of = first);
}

TEST(consumers, aws_ofi_nccl, 1)
{
	static const uint32_t versions[] = {
		FI_VERSION(1, 20), FI_VERSION(1, 18), FI_VERSION(1, 6)};
	struct fi_info *hints =
		rdm_hints(FI_MSG | FI_TAGGED | FI_RMA | hmem() | REACH,
			  BASIC | FI_MR_LOCAL | FI_MR_ENDPOINT | FI_MR_HMEM);

	order(hints, FI_ORDER_SAS);
	hints->domain_attr->threading = FI_THREAD_SAFE;
	hints->domain_attr->mr_key_size = 2;
	for (size_t i = 0; i < COUNT_OF(versions); i++) {
		serve(hints, versions[i]);
		hints->caps &= ~(FI_RMA | FI_HMEM);
	}
}

TEST(consumers, mercury, 1)
{
	struct fi_info *hints =
		rdm_hints(FI_MSG | FI_TAGGED | FI_RMA | FI_DIRECTED_RECV, 0);

	hints->tx_attr->op_flags = FI_INJECT_COMPLETE;
	hints->domain_attr->resource_mgmt = FI_RM_ENABLED;
	serve(hints, FI_VERSION(1, 9));
	serve(hints, FI_VERSION(1, 20));
}

TEST(consumers, nixl, 1)
{
	serve(rdm_hints(FI_MSG | FI_RMA | REACH, ~(MR_BASIC | MR_SCALABLE)),
	      FI_VERSION(1, 18));
}
