"""A few rules for the whole black box: how they are chosen, measured, printed and stored."""
