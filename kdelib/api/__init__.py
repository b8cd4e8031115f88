"""The public Python interface: thin wrappers of `analysis`, `figures` and `core`."""
