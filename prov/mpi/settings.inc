/* This transport's settings, as rows of {name, help}, for fi_info -e. */
