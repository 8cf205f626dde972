"""Batching, devices, threads and processes."""
