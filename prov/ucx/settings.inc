/* This transport's settings, as rows of {name, help}, for fi_info -e. */
{"ucx_bulk_min",
 "The smallest transfer that the ucx transport moves by UCX's rendezvous "
 "or RDMA (default: 32KiB over shared memory, 64KiB over RDMA, 256KiB "
 "over TCP)"},
