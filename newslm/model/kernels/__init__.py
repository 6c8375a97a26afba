"""Device-specific implementations of the network's operations."""
