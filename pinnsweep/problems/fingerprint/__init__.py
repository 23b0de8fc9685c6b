"""Tells one version of a problem from another."""
