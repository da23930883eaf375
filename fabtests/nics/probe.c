/*
 * probe [OPTION]... prints the names of fi_getinfo's entries, and opens domains
 * on some, as an application would.
 *
 *   -d NAME     a hint: the domain's name
 *   -n NAME     a hint: the NIC's name
 *   -b BUS      a hint: the NIC's PCI bus
 *   -o INDEX    open a domain on that entry, and keep it; may be repeated
 *   -c          close the last domain
 *   -a INDEX    ask again, with a copy of that entry as the hints
 *   -i          ask again, with the last domain as a hint
 *   -r COMMAND  run that, and ask again without FI_RESCAN and with it
 *   -v INDEX    print a copy of that entry that has outlived the list
 */
#include <err.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <rdma/fi_domain.h>
#include <rdma/fi_errno.h>

#define RESCAN (1ULL << 35)

static struct fi_info *hints, *list;
static struct fid_fabric *fabric;
static struct fid_domain *domain;
static bool asked;

static void check(int ret, const char *call)
{
	if (ret)
		errx(1, "%s: %s", call, fi_strerror(-ret));
}

static void ask(const struct fi_info *with, uint64_t flags)
{
	asked = true;
	fi_freeinfo(list);
	check(fi_getinfo(FI_VERSION(1, 17), NULL, NULL, flags, with, &list),
	      "fi_getinfo");
	for (const struct fi_info *entry = list; entry; entry = entry->next)
		printf("%s%s%c", entry->domain_attr->name,
		       entry->domain_attr->domain ? "(open)" : "",
		       entry->next ? ' ' : '\n');
}

static struct fi_info *copy_entry(const char *index)
{
	struct fi_info *entry;

	if (!list)
		ask(hints, 0);
	entry = list;
	for (long i = strtol(index, NULL, 10); entry && i; i--)
		entry = entry->next;
	if (!entry || !(entry = fi_dupinfo(entry)))
		errx(1, "there is no entry %s", index);
	return entry;
}

static void use_entry(int option, struct fi_info *entry)
{
	if (option == 'o') {
		if (!fabric)
			check(fi_fabric(entry->fabric_attr, &fabric, NULL),
			      "fi_fabric");
		check(fi_domain(fabric, entry, &domain, NULL), "fi_domain");
	} else if (option == 'a') {
		ask(entry, 0);
	} else {
		fi_freeinfo(list);
		list = NULL;
		puts(fi_tostr(entry, FI_TYPE_INFO));
	}
	fi_freeinfo(entry);
}

/* libfabric 2's lnx provider tries to copy the hints. */
static int cannot_copy(struct fid *fid, int command, void *argument)
{
	return -FI_ENOSYS;
}

int main(int argc, char **argv)
{
	static struct fi_ops ops = {.size = sizeof(ops),
				    .control = cannot_copy};
	static struct fi_device_attr device;
	static struct fi_bus_attr bus;
	static struct fid_nic nic = {
		.fid.ops = &ops, .device_attr = &device, .bus_attr = &bus};
	int option;

	hints = fi_allocinfo();
	hints->ep_attr->type = FI_EP_RDM;
	while ((option = getopt(argc, argv, "d:n:b:o:ca:ir:v:")) != -1) {
		if (option == 'd') {
			hints->domain_attr->name = optarg;
		} else if (option == 'n') {
			hints->nic = &nic;
			device.name = optarg;
		} else if (option == 'b') {
			hints->nic = &nic;
			bus.bus_type = FI_BUS_PCI;
			bus.attr.pci.bus_id = strtoul(optarg, NULL, 16);
		} else if (option == 'c') {
			check(fi_close(&domain->fid), "fi_close");
		} else if (option == 'i') {
			hints->domain_attr->domain = domain;
			ask(hints, 0);
		} else if (option == 'r') {
			ask(hints, 0);
			/* NOLINTNEXTLINE(cert-env33-c) */
			check(system(optarg), optarg);
			ask(hints, 0);
			ask(hints, RESCAN);
		} else if (option == '?') {
			return 2;
		} else {
			use_entry(option, copy_entry(optarg));
		}
	}
	if (!asked)
		ask(hints, 0);
	fi_freeinfo(list);
	return 0;
}
