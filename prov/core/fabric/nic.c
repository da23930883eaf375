/* libfabric copies, prints and frees a fid_nic through its provider's table,
 * and does not export its own. */
#include "fabric/nic.h"

#include <stdio.h>
#include <strings.h>

#include "fabric/absent.h"

struct description {
	struct fid_nic fid;
	struct fi_device_attr device;
	struct fi_bus_attr bus;
	struct fi_link_attr link;
	struct weft_nic nic; /* holds the texts */
	bool offered;
};

static struct fi_ops fid_ops;

static const struct description *description_of(const void *fid)
{
	return fid;
}

static int nic_close(struct fid *fid)
{
	free(fid);
	return 0;
}

static int nic_control(struct fid *fid, int command, void *argument)
{
	const struct description *original = description_of(fid);
	struct fid_nic **copy = argument;

	if (command != FI_DUP)
		return -FI_ENOSYS;
	*copy = weft_fid_nic_create(&original->nic, original->offered);
	return *copy ? 0 : -FI_ENOMEM;
}

static const char *or_null(const char *text)
{
	return text ? text : "(null)";
}

/* Adds to `text`, in the layout that libfabric's own providers have. */
static int nic_tostr(const struct fid *fid, char *text, size_t size)
{
	const struct description *own = description_of(fid);
	const struct fi_device_attr *device = &own->device;
	const struct fi_pci_attr *pci = &own->bus.attr.pci;
	bool on_pci = own->bus.bus_type == FI_BUS_PCI;

	if (strnlen(text, size) == size)
		return 0;
	weft_append(text, size,
		    "    nic:\n"
		    "        fi_device_attr:\n"
		    "            name: %s\n"
		    "            device_id: %s\n"
		    "            device_version: %s\n"
		    "            vendor_id: %s\n"
		    "            driver: %s\n"
		    "            firmware: %s\n"
		    "        fi_bus_attr:\n"
		    "            bus_type: %s\n",
		    device->name, or_null(device->device_id),
		    or_null(device->device_version), or_null(device->vendor_id),
		    or_null(device->driver), or_null(device->firmware),
		    on_pci ? "FI_BUS_PCI" : "FI_BUS_UNKNOWN");
	if (on_pci)
		weft_append(text, size,
			    "            fi_pci_attr:\n"
			    "                domain_id: %u\n"
			    "                bus_id: %u\n"
			    "                device_id: %u\n"
			    "                function_id: %u\n",
			    pci->domain_id, pci->bus_id, pci->device_id,
			    pci->function_id);
	weft_append(text, size,
		    "        fi_link_attr:\n"
		    "            address: %s\n"
		    "            mtu: %zu\n"
		    "            speed: %zu\n"
		    "            state: FI_LINK_UP\n"
		    "            network_type: %s\n",
		    or_null(own->link.address), own->link.mtu, own->link.speed,
		    own->link.network_type);
	return 0;
}

static struct fi_ops fid_ops = {
	.size = sizeof(struct fi_ops),
	.close = nic_close,
	.bind = weft_absent_bind,
	.control = nic_control,
	.ops_open = weft_absent_ops_open,
	.tostr = nic_tostr,
	.ops_set = weft_absent_ops_set,
};

/* From "0000:17:00.0". */
static struct fi_bus_attr bus_of(const struct weft_nic *nic)
{
	struct fi_bus_attr bus = {.bus_type = FI_BUS_PCI};
	char *end;

	if (strlen(nic->pci) != strlen("0000:00:00.0"))
		return (struct fi_bus_attr){.bus_type = FI_BUS_UNKNOWN};
	bus.attr.pci.domain_id = strtoul(nic->pci, &end, 16);
	bus.attr.pci.bus_id = strtoul(end + 1, &end, 16);
	bus.attr.pci.device_id = strtoul(end + 1, &end, 16);
	bus.attr.pci.function_id = strtoul(end + 1, &end, 16);
	return bus;
}

static char *if_known(char *text)
{
	return *text ? text : NULL;
}

struct fid_nic *weft_fid_nic_create(const struct weft_nic *nic, bool offered)
{
	struct description *own = malloc(sizeof(*own));

	if (!own)
		return NULL;
	own->nic = *nic;
	own->offered = offered;
	own->device = (struct fi_device_attr){
		.name = own->nic.device,
		.device_id = if_known(own->nic.device_id),
		.vendor_id = if_known(own->nic.vendor_id),
		.driver = if_known(own->nic.driver),
		.firmware = if_known(own->nic.firmware),
	};
	own->bus = bus_of(nic);
	own->link = (struct fi_link_attr){
		.address = if_known(own->nic.address),
		.mtu = nic->mtu,
		.speed = nic->speed,
		.state = FI_LINK_UP,
		.network_type = nic->infiniband ? "InfiniBand" : "Ethernet",
	};
	/* Middleware follows all three pointers without looking. */
	own->fid = (struct fid_nic){
		.fid = {.fclass = FI_CLASS_NIC, .ops = &fid_ops},
		.device_attr = &own->device,
		.bus_attr = &own->bus,
		.link_attr = &own->link,
	};
	return &own->fid;
}

bool weft_fid_nic_was_offered(const struct fid_nic *fid)
{
	return fid && fid->fid.ops == &fid_ops && description_of(fid)->offered;
}

static bool is_at(const struct fi_pci_attr *asked, const struct weft_nic *nic)
{
	struct fi_bus_attr bus = bus_of(nic);
	const struct fi_pci_attr *pci = &bus.attr.pci;

	return bus.bus_type == FI_BUS_PCI &&
	       asked->domain_id == pci->domain_id &&
	       asked->bus_id == pci->bus_id &&
	       asked->device_id == pci->device_id &&
	       asked->function_id == pci->function_id;
}

bool weft_fid_nic_matches(const struct fid_nic *hint,
			  const struct weft_nic *nic)
{
	const char *name = hint->device_attr ? hint->device_attr->name : NULL;
	const char *address = hint->link_attr ? hint->link_attr->address : NULL;
	const struct fi_bus_attr *bus = hint->bus_attr;

	return (!name || !strcasecmp(name, nic->device)) &&
	       (!address || !strcasecmp(address, nic->address)) &&
	       (!bus || bus->bus_type != FI_BUS_PCI ||
		is_at(&bus->attr.pci, nic));
}
