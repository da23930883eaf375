/* FI_WEFT_IFACE as a list. */
#include <arpa/inet.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "rig.h"

RAIL_CASE(list, as_people_type_it)
{
	rig_enter();
	setenv("FI_WEFT_IFACE",
	       job_rank ? " RAIL0 , 198.51.100.2,rail0, " : "rail0 rail1", 1);
	rig_expect_both(rig_start());
}

RAIL_CASE(list, with_an_unknown_name)
{
	struct node *node;

	rig_enter();
	setenv("FI_WEFT_IFACE", "rail0,rial1", 1);
	log_capture();
	node = OPEN(.caps = FI_TAGGED, .disabled = true);
	RETURNS(fi_enable(node->ep), -FI_EINVAL);
	CHECK(strstr(log_take(), "FI_WEFT_IFACE has \"rial1\""));
}

RAIL_CASE(list, with_an_interface_that_is_down)
{
	rig_enter();
	if (job_rank == 1)
		rig_cut(0);
	job_barrier();
	rig_expect_only(rig_start(), 1);
}

/* Each host has one port, and takes no call to an address that is not listed.
 */
RAIL_CASE(list, bounds_where_it_listens)
{
	struct sockaddr_in to = {.sin_family = AF_INET,
				 .sin_port = htons(20000),
				 .sin_addr = {htonl(INADDR_LOOPBACK)}};
	int fd;

	rig_enter();
	setenv("FI_WEFT_PORT_RANGE", "20000", 1);
	setenv("FI_LOG_LEVEL", "warn", 1);
	log_capture();
	rig_expect_both(rig_start());
	fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
	OK(connect(fd, (struct sockaddr *)&to, sizeof(to)));
	EQUAL(write(fd, "?", 1), 1);
	CHECK(read(fd, &(char){0}, 1) <= 0);
	CHECK(strstr(log_take(), "that FI_WEFT_IFACE does not list"));
	close(fd);
}
