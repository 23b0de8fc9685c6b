"""Problems as users state them, and the bundled ones."""
