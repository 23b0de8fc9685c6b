"""Ray Tune workers, and the way to them. Only `tuner` and `trainable` import Ray."""
