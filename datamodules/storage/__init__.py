"""What goes to disk: the cache, the fingerprints that key it, and atomic writes."""
