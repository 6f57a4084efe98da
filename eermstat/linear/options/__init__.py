"""The arguments of `eerm` and `fit`, checked once and turned into the objects of `eermstat.core`."""
