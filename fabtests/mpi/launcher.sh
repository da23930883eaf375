# shellcheck shell=bash
# For scripts that start MPI jobs.  Moves the script into a network namespace of
# its own where one can be made, and sets $launcher and $family from $MPIEXEC
# (mpiexec), which must belong to the library that Weft was built with.

if [[ -z ${WEFT_TEST_OWN_HOST-} ]] && unshare -rnu true 2>/dev/null; then
	WEFT_TEST_OWN_HOST=1 exec unshare -rnu "$0" "$@"
fi
PATH=$PATH:/usr/sbin:/sbin
if [[ -n ${WEFT_TEST_OWN_HOST-} ]]; then
	ip link set lo up
	hostname localhost
fi

# shellcheck source=../harness/tap.sh
. "$(dirname "${BASH_SOURCE[0]}")/../harness/tap.sh"

export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1
launcher=("${MPIEXEC:-mpiexec}")
case $("${launcher[0]}" --version) in
*HYDRA*) family=mpich ;;
*') 4.'*) family=openmpi4 ;;
*) family=openmpi5 ;;
esac
[[ $family == mpich ]] || launcher+=(--oversubscribe --bind-to none)
