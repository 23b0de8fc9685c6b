"""Has a sweep's runs trained, in packs: in this process, or on Ray Tune."""
