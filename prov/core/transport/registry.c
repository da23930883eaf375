#include "transport/registry.h"

#include <dirent.h>
#include <dlfcn.h>
#include <libgen.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

#include "base/log.h"
#include "base/settings.h"

#define PREFIX "libweft-"
#define SUFFIX ".so"
/* The provider's own file has the shape of a transport's. */
#define PROVIDER "fi"

enum {
	SEARCH_SIZE = 3 * PATH_MAX
};

const char *const weft_shipped[] = {"shm", "verbs", "ucx", "tcp", "mpi", NULL};
const char *const weft_deferred[] = {"verbs", "ucx", "tcp", NULL};
const char *const weft_rdma_transports[] = {"verbs", "ucx", NULL};
const char weft_default_transports[] = "shm,verbs,ucx,tcp";

static char home[PATH_MAX];

void weft_registry_set_home(const char *folder)
{
	snprintf(home, sizeof(home), "%s", folder);
}

/* At load, before the application can change directory. */
__attribute__((constructor)) static void find_home(void)
{
	char path[PATH_MAX];
	Dl_info self;

	if (dladdr(home, &self) && realpath(self.dli_fname, path))
		weft_registry_set_home(dirname(path));
}

/* Folders, separated by colons. */
static int search_path(char *folders, char *why)
{
	int ret;

	*folders = '\0';
	ret = weft_setting_text("transport_path", folders, PATH_MAX, why);
	weft_append(folders, SEARCH_SIZE, "%s%s/../weft:%s",
		    *folders ? ":" : "", home, home);
	return ret;
}

static void note_file(struct weft_installed *installed, const char *file)
{
	char name[WEFT_TRANSPORT_NAME], rest[sizeof(SUFFIX) + 1];

	if (sscanf(file, PREFIX "%31[a-z0-9_-]%4s", name, rest) != 2 ||
	    strcmp(rest, SUFFIX) != 0 || !strcmp(name, PROVIDER))
		return;
	for (size_t i = 0; i < installed->count; i++)
		if (!strcmp(installed->names[i], name))
			return;
	if (installed->count < WEFT_INSTALLED_MAX)
		memcpy(installed->names[installed->count++], name,
		       sizeof(name));
}

static int compare_names(const void *a, const void *b)
{
	return strcmp(a, b);
}

void weft_registry_list(struct weft_installed *installed)
{
	char folders[SEARCH_SIZE], why[WEFT_REASON_SIZE], *rest = folders;

	installed->count = 0;
	search_path(folders, why);
	while (rest) {
		DIR *folder = opendir(strsep(&rest, ":"));
		const struct dirent *file;

		if (!folder)
			continue;
		while ((file = readdir(folder)))
			note_file(installed, file->d_name);
		closedir(folder);
	}
	qsort(installed->names, installed->count, WEFT_TRANSPORT_NAME,
	      compare_names);
}

static int add_installed(char *why, int status)
{
	struct weft_installed installed;

	weft_registry_list(&installed);
	weft_append(why, WEFT_REASON_SIZE, "; installed transports:%s",
		    installed.count ? "" : " none");
	for (size_t i = 0; i < installed.count; i++)
		weft_append(why, WEFT_REASON_SIZE, "%s %s", i ? "," : "",
			    installed.names[i]);
	return status;
}

int weft_registry_find(const char *name, char *path, char *why)
{
	char folders[SEARCH_SIZE], *rest = folders;
	int ret = search_path(folders, why);

	if (ret)
		return ret;
	while (rest && strcmp(name, PROVIDER) != 0) {
		const char *folder = strsep(&rest, ":");

		*path = '\0';
		weft_append(path, PATH_MAX, "%s/" PREFIX "%s" SUFFIX, folder,
			    name);
		if (*folder && !access(path, F_OK))
			return 0;
	}
	weft_explain(why, 0,
		     "there is no " PREFIX "%s" SUFFIX
		     " beside the provider or "
		     "in FI_WEFT_TRANSPORT_PATH",
		     name);
	return add_installed(why, -FI_ENOENT);
}

/* Some libraries, UCX among them, take signal handlers as they load. */
static void *open_library(const char *path)
{
	static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
	const int flags = RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE;
	struct sigaction before[NSIG] = {0}, after;
	void *library = dlopen(path, flags | RTLD_NOLOAD);

	if (library)
		return library;
	pthread_mutex_lock(&mutex);
	for (int number = 1; number < NSIG; number++)
		sigaction(number, NULL, &before[number]);
	library = dlopen(path, flags);
	for (int number = 1; number < NSIG; number++)
		if (!sigaction(number, NULL, &after) &&
		    after.sa_handler != before[number].sa_handler)
			sigaction(number, &before[number], NULL);
	pthread_mutex_unlock(&mutex);
	return library;
}

static const char *missing_slots(const struct weft_transport_ops *ops)
{
	int pd = !!ops->open_pd + !!ops->close_pd + !!ops->reg + !!ops->dereg;
	int exposing = pd && !ops->expose && !ops->conceal
			       ? 2
			       : !!ops->expose + !!ops->conceal;
	int rma = exposing + !!ops->unpack + !!ops->release + !!ops->put +
		  !!ops->get;

	if (!ops->query || !ops->open || !ops->close || !ops->prepare ||
	    !ops->connect || !ops->disconnect || !ops->send || !ops->poll)
		return "a required slot";
	if (!ops->reserve != !ops->commit)
		return "one of reserve and commit";
	if (!ops->ring != !ops->announce)
		return "one of ring and announce";
	if (!ops->locate != !ops->dial)
		return "one of locate and dial";
	if (pd != 4 && (pd || ops->copy))
		return "one of open_pd, close_pd, reg and dereg";
	if (rma != 6 && (rma || ops->flush || ops->atomic || ops->plan ||
			 ops->revoke || ops->put_data))
		return "one of the six RMA slots";
	return NULL;
}

static int copy_table(const char *path, void *library,
		      struct weft_transport_ops *ops, char *why)
{
	const struct weft_transport_ops *table =
		dlsym(library, "weft_transport");

	if (!table)
		return weft_explain(why, -FI_EINVAL,
				    "%s does not export weft_transport", path);
	if (table->abi != WEFT_TRANSPORT_ABI)
		return weft_explain(
			why, -FI_EINVAL,
			"%s has ABI version %u, but this Weft needs "
			"%u: rebuild it against weft/transport.h",
			path, table->abi, WEFT_TRANSPORT_ABI);
	*ops = (struct weft_transport_ops){0};
	memcpy(ops, table,
	       weft_min(table->size & ~(sizeof(void *) - 1), sizeof(*ops)));
	if (missing_slots(ops))
		return weft_explain(why, -FI_EINVAL, "%s lacks %s", path,
				    missing_slots(ops));
	return 0;
}

int weft_registry_load(const char *name, struct weft_transport_ops *ops,
		       char *why)
{
	char path[PATH_MAX];
	void *library;
	int ret = weft_registry_find(name, path, why);

	if (ret)
		return ret;
	library = open_library(path);
	if (library) {
		ret = copy_table(path, library, ops, why);
		dlclose(library);
	} else {
		ret = weft_explain(why, -FI_ENOENT,
				   "cannot load " PREFIX "%s" SUFFIX ": %s",
				   name, dlerror());
	}
	return ret ? add_installed(why, ret) : 0;
}

int weft_registry_check(const struct weft_transport_ops *ops,
			struct weft_transport_info *info, char *why)
{
	if (info->max_frame < WEFT_FRAME_MIN)
		return weft_explain(why, -FI_EINVAL,
				    "its frames hold %zu bytes, and Weft needs "
				    "%d",
				    info->max_frame, WEFT_FRAME_MIN);
	info->eager_limit =
		weft_min(weft_max(info->eager_limit, WEFT_FRAME_MIN),
			 weft_min(info->max_frame, WEFT_EAGER_MAX));
	info->detail[sizeof(info->detail) - 1] = '\0';
	info->atomic_widths &= 4 | 8;
	if (!ops->atomic || !(info->atomic_ops & 1 << WEFT_ATOMIC_CSWAP))
		info->atomic_widths = 0;
	if (!ops->flush)
		info->flags &= ~WEFT_TRANSPORT_ORDERED_PUT;
	if (!ops->put) {
		info->bulk = WEFT_BULK_FRAMES;
		info->flags &= ~WEFT_TRANSPORT_GRANTS;
	}
	return 0;
}

int weft_registry_query(const struct weft_transport_ops *ops,
			const struct weft_host *host, bool by_name,
			const char *rdma_ports,
			struct weft_transport_info *info, char *why)
{
	int ret;

	*info = (struct weft_transport_info){.by_default = !by_name,
					     .host = host};
	snprintf(info->rdma_ports, sizeof(info->rdma_ports), "%s", rdma_ports);
	weft_explain(why, 0, "it gave no reason");
	ret = ops->query(host, info, why);
	return ret ? ret : weft_registry_check(ops, info, why);
}
