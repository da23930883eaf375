# shellcheck shell=bash
# total FILE COUNTER prints a counter's sum over all the statistics lines in FILE.
# A counter of RMA, such as `writes`, stands for its native and emulated forms.
total() {
	grep -Eo "[ _]$2=[0-9]+" "$1" | awk -F= '{ sum += $2 } END { printf "%.0f\n", sum }'
}
