/* This transport's settings, as rows of {name, help}, for fi_info -e. */
/* clang-format off */
{"shm_bulk", "How shm moves large payloads: pool, through shared memory; copy, by process_vm_readv and process_vm_writev where allowed; auto, by whichever is faster (default: auto)"},
/* clang-format on */
