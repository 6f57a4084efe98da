"""The search on a pool: for one rule's conditions, and for a set of rules."""
