# shellcheck shell=bash
# For scripts that start MPI jobs.  Moves the script into a network namespace of
# its own where one can be made, and sets $launcher and $family from $MPIEXEC
# (mpiexec), which must belong to the library that Weft was built with.

# shellcheck source=../harness/tap.sh
. "$(dirname "${BASH_SOURCE[0]}")/../harness/tap.sh"
# shellcheck disable=SC2034 # for the script
isolate "$@" && isolated=true || isolated=false
use_mpi "${MPIEXEC:-mpiexec}" || exit
