"""Exact reasoning about what rules cover, without any data."""
