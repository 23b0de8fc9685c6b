"""Those that train a whole pack, and the finishes, which take one run at a time."""
