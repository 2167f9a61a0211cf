"""Numbers only: preparation, solvers, the choice of k, the kernel map and diagnostics."""
