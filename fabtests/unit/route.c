/* How long a busy first route keeps an idle second one waiting. */
#include <unistd.h>

#include "transport/route.h"
#include "unit.h"

enum {
	TICK_US = 200
};

static struct weft_routes routes;
static unsigned int second_polls;

static int count_poll(struct weft_iface *iface)
{
	second_polls++;
	return 0;
}

static int open_two_routes(void **state)
{
	for (size_t i = 0; i < 2; i++) {
		routes.all[i] = (struct weft_route){.set = &routes,
						    .ops.poll = count_poll,
						    .connections = 1};
		routes.opened[i] = &routes.all[i];
	}
	routes.open_count = 2;
	routes.polls += 1000;
	return 0;
}

/* Each finds work on the first route. */
static void poll_quickly(unsigned int times)
{
	while (times--)
		if (!weft_routes_skip_others(&routes, 1))
			weft_routes_poll_others(&routes, 1);
}

static void short_bursts_hold_up_nothing(void **state)
{
	for (int tick = 0; tick < 20; tick++) {
		second_polls = 0;
		usleep(TICK_US);
		poll_quickly(2);
		assert_true(second_polls);
	}
}

static void a_long_burst_is_ended_from_outside(void **state)
{
	second_polls = 0;
	poll_quickly(100000);
	assert_true(second_polls < 10000);
	second_polls = 0;
	usleep(TICK_US);
	weft_routes_look_soon(&routes);
	poll_quickly(1);
	assert_int_equal(second_polls, 1);
}

UNIT_MAIN(cmocka_unit_test_setup(short_bursts_hold_up_nothing, open_two_routes),
	  cmocka_unit_test_setup(a_long_burst_is_ended_from_outside,
				 open_two_routes))
