"""Pointwise arithmetic as data: traced from Python, differentiated, and run by any executor."""
