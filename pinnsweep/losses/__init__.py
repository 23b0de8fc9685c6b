"""From a problem's terms to batches of weighted points, and from those to metrics."""
