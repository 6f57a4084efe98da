"""Linear systems whose matrix is positive definite, or within rounding of being so."""

from scipy.linalg import lapack

from eermstat.core.data.columns import Matrix, Vector
from eermstat.core.solve.engine import Stalled

# Added to the diagonal, as a share of it. Where the matrix is singular, a step then runs far along the flat direction,
# for the caller to cut short.
DAMPINGS = (1e-13, 1e-10, 1e-7)


def solve_definite(matrix: Matrix, right: Matrix, ridge: Vector | float = 0.0) -> Matrix:
    """Solve with a positive semidefinite matrix plus ``diag(ridge)``. It overwrites the matrix's diagonal."""
    typical = min(matrix.trace() / len(matrix), 1.0)  # for a row that holds nothing but rounding
    diagonal = matrix.diagonal() + ridge
    for damping in DAMPINGS:
        matrix.flat[:: len(matrix) + 1] = diagonal * (1 + damping) + damping * (typical + damping)
        _, solution, failed = lapack.dposv(matrix.T, right, lower=True)
        if not failed:
            return solution
    raise Stalled
