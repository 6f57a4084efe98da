"""The mathematics of EERM, on arrays.

In the order that data passes through: `columns` and `sample` (blocks of rows), `moments` (rows reduced to one
factor), `geometry` (canonical coordinates), `problem` (which hands each of the `goals` to `spectral` or `conic`,
through `newton` where the loss needs it), `kkt` (the certificate), then `sandwich` or `bootstrap`.
"""
