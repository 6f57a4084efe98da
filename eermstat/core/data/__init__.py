"""Blocks of rows, in memory or on a cluster, and their reduction to a small matrix of moments."""
