"""Following without flattening: trade the risk against V / T, the share of the predictions' variance T that the
signal leaves unexplained.

The paper's V falls whenever the weights shrink. V / T does not, so all that a fit gains here comes from following the
signal, and without a penalty its calibration slope is 1. Every goal lies on one path, along which

    gradient of L + 2 * lam * (S - kappa * M) v = 0,    with V = v'Sv, T = v'Mv and kappa = V / T.

It starts at plain ERM, and ends at the ceiling, where kappa is as low as any weights can make it.
"""
