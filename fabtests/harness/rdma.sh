# shellcheck shell=bash
# Sourced after tap.sh by a script whose cases need an RDMA device.  They run on
# this machine's if it has an active one, and otherwise in one boot of the
# Soft-RoCE guest.  WEFT_TEST_GUEST=1 insists on the guest, and WITH_RXE_* shape
# it.
# shellcheck disable=SC2154,SC2034 # tap.sh sets variables, and the cases use ours

in_guest() { [[ $HOSTNAME == rxe-guest ]]; }

if ! in_guest && [[ ${WEFT_TEST_GUEST:-0} == 1 || $(ibv_devinfo 2>&1) != *PORT_ACTIVE* ]]; then
	if ! command -v qemu-system-x86_64 >/dev/null || [[ $(uname -m) != x86_64 ]]; then
		echo "1..0 # SKIP no RDMA device, and the guest needs QEMU on x86-64"
		exit
	fi
	WEFT_TEST_BUILD=$(realpath "$build") || exit
	export WEFT_TEST_BUILD
	script=$(readlink -f "$0")
	# The guest caches only the files outside the current folder.
	empty=$(mktemp -d) && cd "$empty" || exit
	trap 'rm -rf "$empty"' EXIT
	"$top/fabtests/with-rxe" "$script" "$@"
	exit
fi

# libfabric's own verbs provider would otherwise probe the device, with hundreds
# of queue pairs, in every process.
export FI_VERBS_DEVICE_NAME=none

# passes PROGRAM [ARGUMENT]... runs cases of the harness, of which none may skip.
passes() {
	local status=0
	"$@" --timeout 180 >out 2>&1 || status=$?
	((status == 0)) || fail "$(grep -v '^ok ' out)"
	has out ' 0 failed, 0 skipped$'
}

# Sets $as to a wrapper that limits locked memory.  Root ignores the limit until
# it gives up a capability.
limit_locking() {
	as=(prlimit --memlock="$1")
	((EUID)) || as+=(setpriv --bounding-set=-ipc_lock --inh-caps=-ipc_lock)
}

needs_two_devices() {
	if ! in_guest || [[ ! -e /sys/class/infiniband/rxe1 ]]; then
		skip 'needs the guest, with WITH_RXE_DEVICES=2'
	fi
}

# ucx_lanes COMMAND... runs a command that calls `passes`, and leaves in the file
# `lanes` a line for each end of a connection, with what UCX reached the peer by.
ucx_lanes() {
	(FI_LOG_LEVEL=info FI_LOG_PROV=weft "$@") 2>/dev/null ||
		fail "$(grep -v -e '^ok ' -e '<info>' out | uniq)"
	sed -n 's/.*UCX reaches a peer by //p' out >lanes
}

use_ucx_on_rdma() {
	unset UCX_NET_DEVICES
	export UCX_TLS=rc,ud
	# On Soft-RoCE, UCX's check of the destination drops every datagram.  Its
	# queues are short, and its other modules left out, because the guest is slow.
	! in_guest ||
		export UCX_NET_DEVICES=rxe0:1 UCX_TLS=rc_verbs,ud_verbs UCX_UD_VERBS_ETH_DGID_CHECK=n \
			UCX_IB_RX_QUEUE_LEN=128 UCX_IB_RX_BUFS_GROW=128 UCX_IB_TX_BUFS_GROW=64 \
			UCX_UD_VERBS_RX_QUEUE_LEN_INIT=64 UCX_MODULES=ib
}
