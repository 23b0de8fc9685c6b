"""The public verbs. Each module imports only what its own verbs need, so that commands start quickly."""
