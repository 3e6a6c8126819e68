"""The benchmarks of trefoil's own processes. `tests/bench/bench` runs them."""
