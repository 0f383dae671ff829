"""The only place where spaces, search, training and the run folder meet."""
