"""The job state machine, and the runner that carries jobs out under a lease."""
