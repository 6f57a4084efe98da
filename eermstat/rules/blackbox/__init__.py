"""The black box, the inputs that it may be asked about, and the pool of its answers."""
