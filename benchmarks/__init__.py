"""Side-by-side timings; see docs/performance.md."""
