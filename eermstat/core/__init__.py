"""The mathematics of EERM, on arrays. Equation numbers, such as (12), are those of the EERM paper.

With L the risk and V the variance of a prediction given the user's signal, a fit minimises L + lam * V. For squared
loss L has the Hessian 2G, with G = X'X/m, and V = w'Sw. Data passes through the folders in this order:

- `data`: blocks of rows, and their reduction to moments.
- `geometry`: coordinates in which G is the identity and S is diagonal.
- `objective`: what is minimised, and under which constraints.
- `solve`: the engines, and the certificate that judges them.
- `inference`: standard errors, and measures of entropy.
- `path`: many fits along one path, and their held-out figures.
"""
