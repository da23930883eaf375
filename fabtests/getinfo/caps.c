/* Capabilities and modes. */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "ask.h"

#define PRIMARY                                                                \
	(FI_MSG | FI_TAGGED | FI_RMA | FI_ATOMIC | FI_DIRECTED_RECV |          \
	 FI_COLLECTIVE | hmem())
#define RMA_WAYS (FI_READ | FI_WRITE | FI_REMOTE_READ | FI_REMOTE_WRITE)
#define WAYS (FI_SEND | FI_RECV | RMA_WAYS)
#define REACH (FI_LOCAL_COMM | FI_REMOTE_COMM)
#define OFFERED                                                                \
	(PRIMARY | WAYS | REACH | FI_MULTI_RECV | FI_SOURCE | FI_SOURCE_ERR |  \
	 FI_RMA_EVENT | FI_FENCE | FI_NAMED_RX_CTX | FI_SHARED_AV |            \
	 FI_TRIGGER | FI_AV_USER_ID)

static struct fi_info *answer(uint64_t caps)
{
	test_note("caps %s", fi_tostr(&caps, FI_TYPE_CAPS));
	return GRANTED(WITH(caps, caps));
}

TEST(caps, without_hints, 1)
{
	struct fi_info *info = GRANTED(NULL);

	EQUAL(info->caps, OFFERED & ~(FI_HMEM | FI_SOURCE_ERR | FI_TRIGGER |
				      FI_AV_USER_ID));
	EQUAL(info->tx_attr->caps | info->rx_attr->caps |
		      info->domain_attr->caps,
	      info->caps);
	EQUAL(answer(0)->caps, info->caps);
	exercise(info);
}

TEST(caps, each_bit, 1)
{
	for (uint64_t bit = 1; bit; bit <<= 1) {
		uint64_t caps = FI_MSG | FI_RMA | FI_SOURCE | bit;

		if (bit & OFFERED)
			EQUAL(answer(caps)->caps & caps, caps);
		else
			REFUSED("cannot offer caps: asked", WITH(caps, caps));
	}
	REFUSED("caps: asked FI_MULTICAST (0x20), offered FI_MSG, FI_RMA",
		WITH(caps, FI_MSG | FI_MULTICAST));
	REFUSED("asked FI_SOURCE_ERR alone",
		WITH(caps, FI_MSG | FI_SOURCE_ERR));
}

TEST(caps, only_the_primary_ones_asked, 1)
{
	for (uint64_t set = PRIMARY; set; set = (set - 1) & PRIMARY) {
		struct fi_info *info = answer(set);

		EQUAL(info->caps & PRIMARY, set);
		EQUAL(info->rx_attr->caps & PRIMARY, set);
		EQUAL(info->tx_attr->caps & PRIMARY, set & ~FI_DIRECTED_RECV);
		EQUAL(info->caps & (FI_SOURCE | FI_SOURCE_ERR | FI_RMA_EVENT),
		      0);
	}
}

/* The tests of memory check that it is granted with the stand-in's GPU. */
TEST(caps, no_hmem_without_a_gpu, 1)
{
	setenv("STAND_IN_NO_GPU", "1", 1);
	if (!access("/dev/nvidiactl", F_OK))
		test_skip("this machine has a GPU");
	REFUSED("FI_HMEM is not offered", WITH(caps, FI_MSG | FI_HMEM));
	REFUSED("FI_HMEM is not offered", WITH(rx_attr->caps, FI_HMEM));
}

TEST(caps, modifiers, 1)
{
	EQUAL(answer(FI_TAGGED)->caps & WAYS, FI_SEND | FI_RECV);
	EQUAL(answer(FI_ATOMIC)->caps & WAYS, RMA_WAYS);
	EQUAL(answer(FI_MSG | FI_SEND)->caps & WAYS, FI_SEND);
	EQUAL(answer(FI_MSG | FI_RMA | FI_WRITE)->caps & WAYS,
	      FI_SEND | FI_RECV | FI_WRITE);
	EQUAL(answer(FI_MSG | FI_RMA)->tx_attr->caps & WAYS,
	      FI_SEND | FI_READ | FI_WRITE);
	EQUAL(answer(FI_MSG | FI_RMA)->rx_attr->caps & WAYS,
	      FI_RECV | FI_REMOTE_READ | FI_REMOTE_WRITE);
}

TEST(caps, of_contexts_and_domain, 1)
{
	struct fi_info *hints = WITH(caps, FI_MSG | FI_RMA), *info;

	hints->tx_attr->caps = FI_RMA | FI_READ;
	hints->rx_attr->caps = FI_MSG | FI_SOURCE;
	info = GRANTED(hints);
	EQUAL(info->tx_attr->caps & (PRIMARY | WAYS), FI_RMA | FI_READ);
	EQUAL(info->rx_attr->caps & (PRIMARY | WAYS), FI_MSG | FI_RECV);
	CHECK(info->caps & info->rx_attr->caps & FI_SOURCE);

	hints->tx_attr->caps = FI_TAGGED;
	info = GRANTED(hints);
	CHECK(info->caps & info->tx_attr->caps & FI_TAGGED);
	hints->caps = FI_MSG;
	hints->tx_attr->caps = FI_MSG | FI_RMA;
	EQUAL(GRANTED(hints)->caps & WAYS,
	      FI_SEND | FI_RECV | FI_READ | FI_WRITE);
	REFUSED("rx_attr->caps: asked FI_MULTICAST",
		WITH(rx_attr->caps, FI_MULTICAST));
	REFUSED("domain_attr->caps: asked FI_RMA_PMEM",
		WITH(domain_attr->caps, FI_RMA_PMEM));
	EQUAL(GRANTED(WITH(domain_attr->caps, REACH))->domain_attr->caps,
	      REACH | FI_SHARED_AV);
}

TEST(caps, remote_only_if_true_or_chosen, 1)
{
	struct fi_info *hints = WITH(caps, FI_MSG | FI_REMOTE_COMM);

	setenv("FI_WEFT_TRANSPORT", "shm", 1);
	EQUAL(GRANTED(hints)->caps & REACH, REACH);
	/* libfabric has read the variable, and goes on asking only Weft. */
	setenv("FI_PROVIDER", "tcp,WEFT", 1);
	EQUAL(GRANTED(hints)->caps & REACH, REACH);
	setenv("FI_PROVIDER", "^tcp,weftless", 1);
	REFUSED("caps: asked FI_REMOTE_COMM", hints);
	CHECK(logged("set FI_PROVIDER=weft"));
	unsetenv("FI_PROVIDER");
	REFUSED("caps: asked FI_REMOTE_COMM", hints);
	EQUAL(GRANTED(NULL)->caps & REACH, FI_LOCAL_COMM);
	hints->fabric_attr->prov_name = strdup("weft");
	EQUAL(GRANTED(hints)->caps & REACH, REACH);
}

TEST(caps, no_modes, 1)
{
	struct fi_info *hints = WITH(mode, UINT64_MAX), *info;

	hints->tx_attr->mode = hints->rx_attr->mode = UINT64_MAX;
	hints->domain_attr->mode = UINT64_MAX;
	hints->ep_attr->msg_prefix_size = 64;
	info = GRANTED(hints);
	EQUAL(info->mode | info->tx_attr->mode | info->rx_attr->mode |
		      info->domain_attr->mode,
	      0);
	EQUAL(info->ep_attr->msg_prefix_size, 0);
}

static int mr_mode(uint32_t version, uint64_t caps, int mode)
{
	struct fi_info *hints = WITH(domain_attr->mr_mode, mode);

	hints->caps = caps;
	return GRANTED(hints, version)->domain_attr->mr_mode;
}

TEST(caps, mr_mode, 1)
{
	const int every = ~(MR_BASIC | MR_SCALABLE);

	EQUAL(mr_mode(0, FI_RMA, 0), 0);
	EQUAL(mr_mode(0, FI_RMA, every), 0);
	EQUAL(mr_mode(0, FI_RMA | hmem(), 0), 0);
	EQUAL(mr_mode(0, FI_RMA | hmem(), every), hmem() ? FI_MR_HMEM : 0);
	EQUAL(mr_mode(0, FI_RMA, MR_BASIC), MR_BASIC);
	EQUAL(mr_mode(0, FI_RMA, MR_SCALABLE), MR_SCALABLE);
	EQUAL(mr_mode(FI_VERSION(1, 4), FI_RMA, 0), MR_SCALABLE);
	EQUAL(mr_mode(FI_VERSION(1, 4), FI_RMA, MR_BASIC), MR_BASIC);
	REFUSED("domain_attr->mr_mode: asked FI_MR_BASIC, FI_MR_LOCAL",
		WITH(domain_attr->mr_mode, MR_BASIC | FI_MR_LOCAL));
	REFUSED("domain_attr->mr_mode", WITH(domain_attr->mr_mode, FI_MR_LOCAL),
		FI_VERSION(1, 4));
}
