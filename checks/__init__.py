"""Conformance runs and fuzzers. The tests run a little of each, and `make` runs them whole."""
