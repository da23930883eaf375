# shellcheck shell=bash
# For test scripts.  A script defines functions named case_NAME and ends with
# `run_cases "$@"`, which runs those named, or all, and reports in TAP.  A case
# runs under `set -e` in an empty folder, and its output shows if it fails.

top=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
build=${WEFT_TEST_BUILD:-$top/build}
# shellcheck source=../../util/common/launch.sh
. "$top/util/common/launch.sh"

# The user's settings must not change a result, and traffic stays on loopback.
unset "${!FI_@}" "${!UCX_@}"
export FI_PROVIDER_PATH=$build/prov FI_WEFT_IFACE=lo FI_TCP_IFACE=lo FI_SOCKETS_IFACE=lo \
	UCX_NET_DEVICES=lo OMPI_MCA_btl_tcp_if_include=lo OMPI_MCA_oob_tcp_if_include=lo \
	PRTE_MCA_oob_tcp_if_include=lo PMIX_MCA_ptl_base_if_include=lo

# Switches to the provider that fabtests/fast builds.
without_fast_paths() { export FI_PROVIDER_PATH=$build/fabtests/fast FI_WEFT_TRANSPORT_PATH=$build/prov; }
[[ -z ${WEFT_TEST_NO_FAST_PATHS-} ]] || without_fast_paths

fail() {
	echo "$*" >&2
	exit 1
}

skip() {
	echo "$*" >"$scratch/skipped"
	exit
}

needs_cuda() { [[ -e $build/fabtests/memory/libcuda.so.1 ]] || skip 'Weft is built without CUDA'; }

# exits STATUS COMMAND... leaves the command's output in the files out and err.
exits() {
	local expected=$1 status=0
	shift
	timeout -k 5 120 "$@" >out 2>err || status=$?
	((status == expected)) || fail "$(cat out err)"$'\n'"'$*' exited with $status, not $expected"
}

# has FILE PATTERN..., with extended regular expressions.
has() {
	local pattern
	for pattern in "${@:2}"; do
		grep -Eq -- "$pattern" "$1" || fail "$(cat "$1")"$'\n'"$1 lacks '$pattern'"
	done
}

lacks() { ! grep -E -- "$2" "$1" || fail "$1 has '$2'"; }

same() { [[ $1 == "$2" ]] || fail "got '$1', not '$2'"; }

# holds FILE FILTER, a condition in jq's language.
holds() { [[ $(jq "$2" "$1") == true ]] || fail "$(cat "$1")"$'\n'"$1 fails '$2'"; }

listening() { [[ -n $(ss -Hltn "sport = :$1") ]]; }

# Below the ports that the kernel hands out.
free_port() {
	local port
	while port=$((20000 + SRANDOM % 10000)) && listening $port; do :; done
	echo $port
}

# serve PORT COMMAND... starts a server and waits until it listens.  Sets $server.
serve() {
	local port=$1
	shift
	timeout -k 5 120 "$@" >server.out 2>server.err &
	server=$!
	until listening "$port"; do
		kill -0 "$server" 2>/dev/null || fail "$(cat server.out server.err)"$'\n'"'$*' ended early"
		sleep 0.02
	done
}

served() { wait "$server" || fail "$(cat server.out server.err)"$'\n'"the server failed"; }

# pingpong TRANSPORT [OPTION]... runs libfabric's fi_pingpong with its data check,
# and demands that TRANSPORT carried it.  The array $as may hold a wrapper.
pingpong() {
	local port file command=("${as[@]}" env FI_WEFT_STATS=1 fi_pingpong -p weft -e rdm -c -I 5 "${@:2}")
	port=$(free_port)
	serve "$port" "${command[@]}" -B "$port"
	exits 0 "${command[@]}" -P "$port" 127.0.0.1
	served
	for file in err server.err; do
		has $file "^weft: transport=$1 sends=[1-9].* receives=[1-9]"
		same "$(grep -c '^weft: transport=' $file)" 1
	done
}
as=()

run_case() (
	set -e
	trap 'echo "line $LINENO: $BASH_COMMAND failed" >&2' ERR
	trap 'jobs -pr | xargs -r kill' EXIT
	set -E
	mkdir "$scratch/$1"
	cd "$scratch/$1"
	"case_$1"
)

run_cases() {
	local name status number=0 failures=0
	# shellcheck disable=SC2046 # the names are single words
	(($#)) || set -- $(compgen -A function case_ | cut -d_ -f2-)
	scratch=$(mktemp -d) || exit
	trap 'rm -rf "$scratch"' EXIT
	echo "1..$#"
	for name; do
		number=$((number + 1))
		run_case "$name" >"$scratch/log" 2>&1 </dev/null
		status=$?
		if ((status)); then
			echo "not ok $number - $name"
			# Of a failed TAP test, Meson shows only standard error.
			tail -n 60 "$scratch/log" | sed "s/^/$name: /" >&2
			failures=$((failures + 1))
		elif [[ -f $scratch/skipped ]]; then
			echo "ok $number - $name # SKIP $(<"$scratch/skipped")"
			rm "$scratch/skipped"
		else
			echo "ok $number - $name"
		fi
	done
	((failures == 0))
}
