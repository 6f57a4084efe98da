"""How a fit would vary from sample to sample."""
