"""Parameterised rules, and exact reasoning about what rules cover."""
