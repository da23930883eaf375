#include "hardware.h"

#include <ctype.h>
#include <dlfcn.h>
#include <glob.h>
#include <gnu/libc-version.h>
#include <limits.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "fields.h"
#include "memory/monitor.h"
#include "transport/sysfs.h"

/* From cuda.h, which the build may lack. */
enum {
	CUDA_NO_DEVICE = 100,
	CUDA_STUB_LIBRARY = 34,
	CUDA_GPU_DIRECT_RDMA_SUPPORTED = 116,
	CUDA_DMA_BUF_SUPPORTED = 124,
};

static void describe_gpu(void *driver, int device, struct gpu *gpu)
{
	int (*name)(char *, int, int) = dlsym(driver, "cuDeviceGetName");
	int (*pci)(char *, int, int) = dlsym(driver, "cuDeviceGetPCIBusId");
	int (*ask)(int *, int, int) = dlsym(driver, "cuDeviceGetAttribute");

	if (name)
		name(gpu->model, sizeof(gpu->model), device);
	if (pci)
		pci(gpu->pci, sizeof(gpu->pci), device);
	for (char *at = gpu->pci; *at; at++)
		*at = (char)tolower((unsigned char)*at);
	if (ask) {
		ask(&gpu->gpudirect, CUDA_GPU_DIRECT_RDMA_SUPPORTED, device);
		ask(&gpu->dmabuf, CUDA_DMA_BUF_SUPPORTED, device);
	}
}

void hardware_find_gpus(void *argument)
{
	struct gpus *gpus = argument;
	void *driver = dlopen("libcuda.so.1", RTLD_NOW);
	int (*init)(unsigned int), (*count)(int *), (*version)(int *);
	int (*get)(int *, int);
	int status, found = 0, device;

	if (!driver) {
		weft_append(gpus->absent, sizeof(gpus->absent), "%s",
			    dlerror());
		return;
	}
	init = dlsym(driver, "cuInit");
	count = dlsym(driver, "cuDeviceGetCount");
	get = dlsym(driver, "cuDeviceGet");
	version = dlsym(driver, "cuDriverGetVersion");
	if (version)
		version(&gpus->cuda);
	status = init(0);
	if (status == CUDA_NO_DEVICE || status == CUDA_STUB_LIBRARY) {
		weft_append(gpus->absent, sizeof(gpus->absent),
			    "the CUDA driver finds no GPU");
		return;
	}
	if (status || (status = count(&found))) {
		fprintf(stderr, "the CUDA driver gives error %d\n", status);
		exit(EXIT_FAILURE);
	}
	for (; gpus->count < found && gpus->count < GPUS_MAX; gpus->count++)
		if (!get(&device, gpus->count))
			describe_gpu(driver, device, &gpus->all[gpus->count]);
}

#define PRINT_FILE(key, ...)                                                   \
	do {                                                                   \
		char text_[256];                                               \
		weft_sysfs_read(text_, sizeof(text_), __VA_ARGS__);            \
		print_text(key, text_);                                        \
	} while (0)

/* Prints what follows `label` on the first line of the file that has it. */
static void print_line(const char *key, const char *path, const char *label)
{
	char text[4096], *value;

	weft_sysfs_read(text, sizeof(text), "%s", path);
	value = strstr(text, label);
	value = value ? value + strlen(label) : strchr(text, '\0');
	value += strspn(value, " \t:=\"");
	value[strcspn(value, "\"\n")] = '\0';
	print_text(key, value);
}

static void print_limits(void)
{
	char text[WEFT_REASON_SIZE] = "unlimited";
	struct rlimit limit;
	bool allowed;

	if (!getrlimit(RLIMIT_MEMLOCK, &limit) &&
	    limit.rlim_cur != RLIM_INFINITY)
		snprintf(text, sizeof(text), "%llu KiB",
			 (unsigned long long)limit.rlim_cur >> 10);
	print_text("memlock", text);
	allowed = !weft_monitor_open(text);
	if (allowed)
		weft_monitor_close();
	print_text("userfaultfd", allowed ? "allowed" : text);
	print_text("guard_regions",
		   weft_monitor_misses_guard_regions() ? "yes" : "no");
	PRINT_FILE("ptrace_scope", "/proc/sys/kernel/yama/ptrace_scope");
}

/* Every port, since one that is missing from the list of NICs needs a reason.
 */
static void print_ports(void)
{
	char text[4096] = "", device[WEFT_DEVICE_NAME], port[8], state[32];
	glob_t files = {0};

	glob("/sys/class/infiniband/*/ports/*/state", 0, NULL, &files);
	for (size_t i = 0; i < files.gl_pathc; i++) {
		if (sscanf(files.gl_pathv[i],
			   "/sys/class/infiniband/%63[^/]/ports/%7[^/]", device,
			   port) != 2)
			continue;
		weft_sysfs_read(state, sizeof(state), "%s", files.gl_pathv[i]);
		weft_append(text, sizeof(text), "%s%s:%s %s", *text ? ", " : "",
			    device, port,
			    state + strspn(state, "0123456789: "));
	}
	globfree(&files);
	print_text("port_states", text);
}

void hardware_print_host(const struct gpus *gpus)
{
	static const char *const prefixes[] = {"FI_", "UCX_", "CUDA_VISIBLE_",
					       "MLX5_", NULL};
	char text[256] = "";
	struct utsname system;

	uname(&system);
	weft_append(text, sizeof(text), "%s %s", system.release,
		    system.machine);
	print_text("kernel", text);
	print_line("system", "/etc/os-release", "PRETTY_NAME");
	print_text("glibc", gnu_get_libc_version());
	/* Arm kernels give only the number of the core's design. */
	print_line("cpu", "/proc/cpuinfo",
		   strcmp(system.machine, "aarch64") ? "model name"
						     : "CPU part");
	PRINT_FILE("cpus", "/sys/devices/system/cpu/online");
	print_line("cpus_allowed", "/proc/self/status", "Cpus_allowed_list");
	PRINT_FILE("numa_nodes", "/sys/devices/system/node/online");
	print_limits();
	print_ports();
	print_line("gpu_driver", "/proc/driver/nvidia/version", "NVRM version");
	*text = '\0';
	if (gpus->cuda)
		weft_append(text, sizeof(text), "%d.%d", gpus->cuda / 1000,
			    gpus->cuda % 1000 / 10);
	print_text("cuda", text);
	print_switch("peer_memory",
		     !access("/sys/module/nvidia_peermem", F_OK));
	print_environment("settings", prefixes);
}

static void print_slot(const char *pci)
{
	print_text("pci", pci);
	PRINT_FILE("numa_node", "/sys/bus/pci/devices/%s/numa_node", pci);
	PRINT_FILE("pci_speed", "/sys/bus/pci/devices/%s/current_link_speed",
		   pci);
	PRINT_FILE("pci_lanes", "/sys/bus/pci/devices/%s/current_link_width",
		   pci);
}

void hardware_print_nics(const struct weft_nics *nics)
{
	list_begin("nics");
	for (size_t i = 0; i < nics->count; i++) {
		const struct weft_nic *nic = &nics->all[i];

		item_begin(nic->name);
		print_text("driver", nic->driver);
		print_text("vendor_id", nic->vendor_id);
		print_text("device_id", nic->device_id);
		print_text("firmware", nic->firmware);
		print_slot(nic->pci);
		print_text("network", nic->infiniband ? "InfiniBand" : "RoCE");
		print_real("speed", (double)nic->speed / 1e9, " Gb/s");
		print_number("mtu", nic->mtu, " bytes");
		print_number("distance", nic->distance, "");
		print_switch("offered", nic->on_fabric);
		item_end();
	}
	list_end();
}

void hardware_print_gpus(const struct gpus *gpus)
{
	list_begin("gpus");
	for (int i = 0; i < gpus->count; i++) {
		const struct gpu *gpu = &gpus->all[i];
		char name[16];

		snprintf(name, sizeof(name), "gpu%d", i);
		item_begin(name);
		print_text("model", gpu->model);
		print_slot(gpu->pci);
		print_switch("gpudirect", gpu->gpudirect);
		print_switch("dmabuf", gpu->dmabuf);
		item_end();
	}
	list_end();
}
