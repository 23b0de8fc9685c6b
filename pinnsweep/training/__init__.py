"""Turns runs into batches for an executor, trains them as a pack, and scores them."""
