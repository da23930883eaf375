#include "wire.h"

#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mount.h>

/* Whether the suite was started on IPv6. */
static bool ipv6;

static const char *network(void)
{
	return ipv6 ? "2001:db8::" : "192.0.2.";
}

void wire_lay(void)
{
	ipv6 = strchr(getenv("FI_WEFT_IFACE") ?: "", ':');
	if (!transport_is_tcp())
		test_skip(
			"only tcp, and ucx with UCX_TLS=tcp, cross this wire");
	process_unshare(CLONE_NEWNET | CLONE_NEWNS);
	if (mount("none", "/sys", "sysfs", MS_RDONLY, NULL))
		test_skip("cannot mount a /sys that shows the wire");
	job_barrier();
	if (job_rank == 0)
		process_shell(
			"ip link add wire type veth peer name wire netns %d",
			job_pid(1));
	job_barrier();
	process_shell("ip address add %s%d%s dev wire%s; "
		      "ip link set wire up; ip link set lo up; "
		      "until ip link show wire | grep -q 'state UP'; "
		      "do sleep 0.02; done",
		      network(), job_rank + 1, ipv6 ? "/64" : "/24",
		      ipv6 ? " nodad" : "");
	setenv("FI_WEFT_IFACE", "wire", 1);
	setenv("UCX_NET_DEVICES", "wire", 1);
}

struct scene wire_start(void)
{
	wire_lay();
	setenv("FI_WEFT_TIMEOUT", "2s", 1);
	return scene_start();
}

/* Packets go to a MAC address that nobody has, so neither kernel is told. */
void wire_cut(void)
{
	job_barrier();
	process_shell("ip neighbour replace %s%d lladdr "
		      "02:00:00:00:00:01 dev wire",
		      network(), OTHER + 1);
	job_barrier();
}

void wire_mend(void)
{
	job_barrier();
	process_shell("ip neighbour delete %s%d dev wire", network(),
		      OTHER + 1);
	job_barrier();
}

void wire_slow_down(void)
{
	process_shell(
		"tc qdisc add dev wire root tbf rate 8mbit burst 16k limit 4m");
}
