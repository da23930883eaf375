# shellcheck shell=bash
# shellcheck disable=SC2034 # the variables are for the scripts that source this
# Network namespaces and MPI jobs, for the tests and the benchmarks.

PATH=$PATH:/usr/sbin:/sbin
export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1

# Settings, for env or export, that put Open MPI's messages on Weft, or keep it
# off libfabric and UCX.
mpi_over_weft=(OMPI_MCA_pml=cm OMPI_MCA_mtl=ofi OMPI_MCA_mtl_ofi_provider_include=weft)
mpi_on_its_own=(OMPI_MCA_pml=ob1 OMPI_MCA_mtl=^ofi 'OMPI_MCA_btl=^ofi,openib,uct,usnic')
# The same for UCX's shared memory, which Open MPI takes only if any device will do.
mpi_on_ucx_memory=(OMPI_MCA_pml=ucx OMPI_MCA_btl=self 'UCX_TLS=sm,self'
	OMPI_MCA_{pml,opal_common}_ucx_{tls,devices}'=any')

# use_mpi PROGRAM sets $family to openmpi4, openmpi5 or mpich, and $launcher to
# the words that start unbound ranks, more than there are cores if need be.
use_mpi() {
	case $("$1" --version 2>&1) in
	*HYDRA*) family=mpich launcher=("$1") && return ;;
	*') 4.'*) family=openmpi4 ;;
	*'Open MPI'* | *OpenRTE*) family=openmpi5 ;;
	*) echo "$1 is the launcher of neither Open MPI nor MPICH" >&2 && return 1 ;;
	esac
	launcher=("$1" --oversubscribe --bind-to none)
}

# isolate "$@" starts the calling script again as the root of a host of its own,
# which has only loopback.  It fails if no namespace can be made.
isolate() {
	local user
	if [[ ${WEFT_ISOLATED-} == "$$" ]]; then
		ip link set lo up && hostname localhost
		return
	fi
	for user in '' --map-root-user; do
		if unshare $user --net --mount --uts ip link set lo up 2>/dev/null; then
			WEFT_ISOLATED=$$ exec unshare $user --net --mount --uts "$0" "$@"
		fi
	done
	return 1
}

# await_wire [WORD]... waits until the interface named wire is running, on the
# host that the words enter.  Until then UCX passes over it.
await_wire() {
	until [[ $("$@" ip link show wire) == *'state UP'* ]]; do sleep 0.02; done
}

# add_host NEAR FAR joins an isolated script, at the address NEAR, to a second
# host at FAR.  That lasts as long as the job that this starts.  Sets
# $on_far_host to the words that run a command there.
add_host() {
	local pid
	unshare --net --mount --uts sleep infinity &
	pid=$!
	until [[ $(</proc/$pid/comm) == sleep ]]; do sleep 0.02; done
	on_far_host=(nsenter --target "$pid" --net --mount --uts)
	ip link add wire type veth peer name wire netns "$pid"
	ip address add "$1/24" dev wire
	ip link set wire up
	# UCX finds interfaces in /sys, which shows those of its mounter.
	"${on_far_host[@]}" sh -ec "hostname $2; mount -t sysfs none /sys; ip link set lo up
		ip address add $2/24 dev wire; ip link set wire up"
	await_wire
	await_wire "${on_far_host[@]}"
}
