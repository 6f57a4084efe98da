"""The user's table, in memory or in Dask partitions, and what can be learned in passes over it."""
