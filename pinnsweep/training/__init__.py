"""Trains a pack of runs, and keeps its journal."""
