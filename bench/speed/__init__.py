"""The speed benchmark. `python -m bench.speed --help` lists its parts."""
