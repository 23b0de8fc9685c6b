"""The bundled problems. Each module has a `problem`, written with the public API alone."""
