/* This transport's settings, as rows of {name, help}, for fi_info -e. */
{"mpi_threads", "Whether Weft, when it initialises MPI, asks for "
		"MPI_THREAD_MULTIPLE, so that the application may call MPI "
		"too (default: yes if the program is linked with MPI)"},
{"mpi_window", "Whether to use an MPI window for RMA, atomics and large "
	       "messages (default: yes)"},
{"mpi_attachments", "How many ranges the MPI window may hold at once "
		    "(default: 256 on MPICH, otherwise 31)"},
{"mpi_mixed_atomics", "Whether unlike MPI atomics on one word are atomic "
		      "with each other. If not, all are built from "
		      "compare-and-swap (default: yes on MPICH and Open MPI 4)"},
{"mpi_cuda", "Whether to give CUDA memory to MPI's window, if the library "
	     "reports CUDA support (default: yes, except on Open MPI)"},
