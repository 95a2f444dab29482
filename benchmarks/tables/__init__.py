"""The real and simulated tables that the benchmarks run on."""
