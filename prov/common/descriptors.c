#include "common/descriptors.h"

#include <poll.h>
#include <unistd.h>

enum {
	BATCH = 256
};

size_t weft_descriptors_limit(void)
{
	return (size_t)sysconf(_SC_OPEN_MAX);
}

/* The kernel gives out the lowest numbers first, so one call from the top
 * usually settles it. */
size_t weft_descriptors_left(size_t enough)
{
	size_t left = 0, below = weft_descriptors_limit();

	while (below && left < enough) {
		struct pollfd batch[BATCH];
		size_t count = below < BATCH ? below : BATCH;

		for (size_t i = 0; i < count; i++)
			batch[i] = (struct pollfd){.fd = (int)--below};
		poll(batch, count, 0);
		for (size_t i = 0; i < count; i++)
			left += !!(batch[i].revents & POLLNVAL);
	}
	return left < enough ? left : enough;
}
