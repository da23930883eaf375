# shellcheck shell=sh
# skip REASON ends a wrapper as its command, which may report in TAP, would.
case " $* " in
*' --tap '*) skip_status=0 ;;
*) skip_status=77 ;;
esac

skip() {
	echo "1..0 # SKIP $1"
	exit $skip_status
}
