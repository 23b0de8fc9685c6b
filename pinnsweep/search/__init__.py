"""Sweep files, the stages that search, and the running of their packs on Ray Tune."""
