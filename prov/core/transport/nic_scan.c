/* Reading what sysfs says of NICs. */
#include <dirent.h>
#include <fcntl.h>
#include <glob.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <unistd.h>

#include "transport/nic.h"
#include "transport/sysfs.h"

#define VERBS "/sys/class/infiniband_verbs"
#define DEVICE "/sys/class/infiniband/%s"
#define INTERFACE "/sys/class/net/%s"
#define READ_DEVICE(text, nic, file)                                           \
	weft_sysfs_read(text, sizeof(text), DEVICE "/" file, (nic)->device)
#define READ_PORT(text, nic, file)                                             \
	weft_sysfs_read(text, sizeof(text), DEVICE "/ports/%u/" file,          \
			(nic)->device, (nic)->port)

enum {
	CHANNEL_ADAPTER = 1, /* a node type; iWARP and EFA have others */
	PORT_ACTIVE = 4,
	INFINIBAND_MTU = 4096, /* the largest: sysfs lacks the active one */
	LAYERS_MAX = 4,	       /* of VLANs, bonds and bridges over a card */
	PREFIX_LENGTH = sizeof("fe80:0000:0000:0000") - 1,
};

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static struct weft_nics known;

/* From "2.5 Gb/sec (1X SDR)".  strtod would follow the application's locale. */
static uint64_t parse_rate(const char *text)
{
	char *end;
	uint64_t tenths = 10 * strtoull(text, &end, 10);

	if (*end == '.')
		tenths += strtoull(end + 1, NULL, 10);
	return tenths * 100000000;
}

static void read_infiniband(struct weft_nic *nic)
{
	char manager[16];

	READ_PORT(nic->address, nic, "gids/0");
	/* Separate subnets often keep the default prefix. */
	READ_PORT(manager, nic, "sm_lid");
	weft_append(nic->subnet, sizeof(nic->subnet), "%.*s %s", PREFIX_LENGTH,
		    nic->address, manager);
	nic->mtu = INFINIBAND_MTU;
}

static void read_link(struct weft_nic *nic, const char *interface)
{
	char mtu[16];

	weft_sysfs_read(nic->address, sizeof(nic->address),
			INTERFACE "/address", interface);
	weft_sysfs_read(mtu, sizeof(mtu), INTERFACE "/mtu", interface);
	nic->mtu = strtoul(mtu, NULL, 10);
}

static void read_ethernet(struct weft_nic *nic)
{
	char interface[32];

	if (READ_PORT(interface, nic, "gid_attrs/ndevs/0"))
		read_link(nic, interface);
}

static bool read_port(struct weft_nic *nic)
{
	char text[64];

	READ_PORT(text, nic, "state");
	if (strtol(text, NULL, 10) != PORT_ACTIVE)
		return false;
	READ_PORT(text, nic, "rate");
	nic->speed = parse_rate(text);
	READ_PORT(text, nic, "link_layer");
	nic->infiniband = !strcmp(text, "InfiniBand");
	if (nic->infiniband)
		read_infiniband(nic);
	else
		read_ethernet(nic);
	weft_append(nic->name, sizeof(nic->name), "%s", nic->device);
	if (nic->port != 1)
		weft_append(nic->name, sizeof(nic->name), ":%u", nic->port);
	return true;
}

/* `text` is a device's uevent file. */
static void parse_uevent(struct weft_nic *nic, char *text)
{
	char *rest = text, vendor[5], device[5];

	for (char *line; (line = strsep(&rest, "\n"));) {
		sscanf(line, "DRIVER=%31s", nic->driver);
		sscanf(line, "PCI_SLOT_NAME=%15s", nic->pci);
		if (sscanf(line, "PCI_ID=%4s:%4s", vendor, device) != 2)
			continue;
		weft_append(nic->vendor_id, sizeof(nic->vendor_id), "0x%04lx",
			    strtoul(vendor, NULL, 16));
		weft_append(nic->device_id, sizeof(nic->device_id), "0x%04lx",
			    strtoul(device, NULL, 16));
	}
}

static void read_card(struct weft_nic *nic)
{
	char text[512];

	READ_DEVICE(nic->firmware, nic, "fw_ver");
	nic->node = READ_DEVICE(text, nic, "device/numa_node")
			    ? (int)strtol(text, NULL, 10)
			    : -1;
	READ_DEVICE(text, nic, "device/uevent");
	parse_uevent(nic, text);
}

/* A container sees all of the host's devices in sysfs, and may open only its
 * own. */
static bool can_open(const char *node)
{
	char path[PATH_MAX];
	int fd;

	snprintf(path, sizeof(path), "/dev/infiniband/%s", node);
	fd = open(path, O_RDWR | O_CLOEXEC);
	if (fd >= 0)
		close(fd);
	return fd >= 0;
}

static void add_device(struct weft_nics *nics, const char *node)
{
	struct weft_nic card = {0};
	const struct dirent *entry;
	char text[PATH_MAX];
	DIR *ports;

	if (!weft_sysfs_read(card.device, sizeof(card.device),
			     VERBS "/%s/ibdev", node) ||
	    !READ_DEVICE(text, &card, "node_type") ||
	    strtol(text, NULL, 10) != CHANNEL_ADAPTER || !can_open(node))
		return;
	read_card(&card);
	snprintf(text, sizeof(text), DEVICE "/ports", card.device);
	ports = opendir(text);
	if (!ports)
		return;
	while (nics->count < WEFT_NICS_MAX && (entry = readdir(ports))) {
		struct weft_nic *nic = &nics->all[nics->count];

		*nic = card;
		nic->port = strtoul(entry->d_name, NULL, 10);
		nics->count += nic->port && read_port(nic);
	}
	closedir(ports);
}

static int compare_names(const void *a, const void *b)
{
	const struct weft_nic *first = a, *second = b;

	return strverscmp(first->name, second->name);
}

static void scan(struct weft_nics *nics)
{
	DIR *nodes = opendir(VERBS);
	const struct dirent *entry;

	if (!nodes)
		return;
	while ((entry = readdir(nodes)))
		if (!strncmp(entry->d_name, "uverbs", strlen("uverbs")))
			add_device(nics, entry->d_name);
	closedir(nodes);
	qsort(nics->all, nics->count, sizeof(*nics->all), compare_names);
}

void weft_nics_scan(struct weft_nics *nics)
{
	pthread_mutex_lock(&mutex);
	if (!known.count)
		scan(&known);
	memcpy(nics, &known,
	       offsetof(struct weft_nics, all) +
		       known.count * sizeof(*known.all));
	pthread_mutex_unlock(&mutex);
}

void weft_nics_forget(void)
{
	pthread_mutex_lock(&mutex);
	known.count = 0;
	pthread_mutex_unlock(&mutex);
}

/* Moves `folder` on to the first interface that its own is built on. */
static bool descend(char *folder)
{
	glob_t found;
	bool has_lower;

	weft_append(folder, PATH_MAX, "/lower_*");
	has_lower = !glob(folder, 0, NULL, &found);
	if (has_lower)
		snprintf(folder, PATH_MAX, "%s", found.gl_pathv[0]);
	globfree(&found);
	return has_lower;
}

static void find_card(struct weft_nic *nic, const char *interface)
{
	char folder[PATH_MAX], text[512];

	snprintf(folder, sizeof(folder), INTERFACE, interface);
	for (int layer = 0;
	     !weft_sysfs_read(text, sizeof(text), "%s/device/uevent", folder);
	     layer++)
		if (layer == LAYERS_MAX || !descend(folder))
			return;
	parse_uevent(nic, text);
	/* A virtio device hangs from its PCI function. */
	if (!*nic->pci && !strcmp(nic->driver, "virtio_net") &&
	    weft_sysfs_read(text, sizeof(text), "%s/device/../uevent", folder))
		parse_uevent(nic, text);
}

bool weft_nic_of_interface(const char *interface, struct weft_nic *nic)
{
	char text[32];

	*nic = (struct weft_nic){.port = 1, .node = -1};
	find_card(nic, interface);
	/* MPICH crashes on a PCI address that it cannot look up there. */
	if (!*nic->pci ||
	    !weft_sysfs_read(text, sizeof(text),
			     "/sys/bus/pci/devices/%s/class", nic->pci))
		return false;
	weft_append(nic->name, sizeof(nic->name), "%s", interface);
	weft_append(nic->device, sizeof(nic->device), "%s", interface);
	read_link(nic, interface);
	/* In megabits, or -1. */
	weft_sysfs_read(text, sizeof(text), INTERFACE "/speed", interface);
	nic->speed = *text == '-' ? 0 : strtoull(text, NULL, 10) * 1000000;
	return true;
}
