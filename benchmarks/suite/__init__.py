"""The cases of benchmarks/speed.py."""
