#include "job.h"

#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

#include "library.h"

/* The most specific first: mpirun also runs inside Slurm allocations. */
static const char *const rank_variables[] = {
	"OMPI_COMM_WORLD_RANK", "PMIX_RANK",	"PMI_RANK", "PMI_ID",
	"PALS_RANKID",		"SLURM_PROCID", NULL,
};

/* Each is the same on every rank.  MPICH's Hydra sets none. */
static const char *const job_variables[] = {
	"PMIX_NAMESPACE",
	"OMPI_MCA_orte_precondition_transports",
	"PMI_JOBID",
	"PALS_APID",
	NULL,
};

static struct job job;

/* FNV-1a */
static uint32_t launcher_job(void)
{
	uint32_t hash = 2166136261u;

	for (const char *const *name = job_variables; *name; name++)
		for (const char *c = getenv(*name); c && *c; c++)
			hash = (hash ^ (uint8_t)*c) * 16777619u;
	return hash;
}

static int launcher_rank(void)
{
	for (const char *const *name = rank_variables; *name; name++) {
		const char *text = getenv(*name);

		if (text && *text)
			return (int)strtol(text, NULL, 10);
	}
	return -1;
}

static void job_identify(void)
{
	job.id = launcher_job();
	job.rank = launcher_rank();
	if (library_running()) {
		MPI_Comm_rank(MPI_COMM_WORLD, &job.rank);
	} else if (job.rank < 0) {
		/* Started without a launcher: a job of its own. */
		job.id = (uint32_t)weft_now() ^ (uint32_t)getpid() << 10;
		job.rank = 0;
	}
	if (!job.id)
		job.id = 1;
}

const struct job *job_get(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, job_identify);
	return &job;
}
