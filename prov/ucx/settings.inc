/* This transport's settings, as rows of {name, help}, for fi_info -e. */
{"ucx_zero_copy_min",
 "The smallest transfer that the ucx transport hands to UCX's zero-copy "
 "protocols (default: 32KiB over shared memory, otherwise 256KiB)"},
