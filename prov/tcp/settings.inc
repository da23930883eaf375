/* This transport's settings, as rows of {name, help}, for fi_info -e. */
{"tcp_keep_bbr", "Keep the host's BBR congestion control even for long "
		 "transfers within 1 ms, which otherwise get Reno (default: off)"},
