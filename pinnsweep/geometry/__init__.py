"""Shapes, the points on them, and a problem's domain."""
