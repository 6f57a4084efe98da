"""The engines for absolute, quantile and hinge loss, which solve them exactly through the rows near the kink."""
