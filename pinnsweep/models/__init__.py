"""Packed networks that carry derivatives forward, and the three executors that run them."""
