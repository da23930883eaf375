/* This transport's settings, as rows of {name, help}, for fi_info -e. */
/* clang-format off */
{"verbs_device", "RDMA devices that may be used, such as mlx5_0,mlx5_1 (default: any; the nearest is chosen)"},
{"verbs_port", "Port of the RDMA device, from 1 (default: any active one)"},
{"verbs_gid_index", "Index in the port's GID table (default: RoCE v2 over IPv4 if there is one)"},
{"verbs_pkey_index", "Index in the port's partition key table (default: the first with full membership)"},
{"verbs_mtu", "Path MTU: 256, 512, 1024, 2048 or 4096 (default: the port's active MTU)"},
{"verbs_service_level", "InfiniBand service level or Ethernet priority, 0 to 15 (default: 0)"},
{"verbs_traffic_class", "Traffic class of RoCE packets, 0 to 255 (default: 0)"},
{"verbs_ack_timeout", "Resend after 4.096 microseconds times 2 to this power, 1 to 31 (default: 18, about 1 s)"},
{"verbs_resends", "Resends before a silent peer counts as lost, 0 to 7 (default: 7, which on Soft-RoCE is no limit)"},
{"verbs_tx_depth", "Send queue entries for each peer (default: 63)"},
{"verbs_rx_depth", "Receive buffers of 8 KiB that an endpoint lends to its busy peers (default: 256, or 96 if locked memory is limited to under 64 MiB)"},
{"verbs_queue_pairs", "Most queue pairs of an endpoint on one port; idle ones close to make room (default: 896, or fewer on a small device or with little locked memory)"},
{"verbs_tx_buffers", "Send buffers of 8 KiB that all peers of an endpoint share (default: 64)"},
{"verbs_inline", "Most bytes sent inside a work request (default: 220, or what the device takes)"},
/* clang-format on */
