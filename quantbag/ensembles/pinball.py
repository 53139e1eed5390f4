"""The solver of quantile regression: a primal-dual interior-point method.

References
----------
Mehrotra (1992). On the Implementation of a Primal-Dual Interior Point Method.
Portnoy and Koenker (1997). The Gaussian Hare and the Laplacian Tortoise.
"""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]


def quantile_plane(design: Floats, target: Floats, quantile: float) -> Floats:
    """Find the coefficients of least pinball loss, for a ``design`` of features × rows.

    ``parts`` splits each residual into its negative and its positive part, and ``duals`` holds a
    number in (0, 1) and its complement. Their products sum to a bound on the excess loss, which
    Mehrotra's steps drive to zero.
    """
    plane = np.asarray(np.linalg.solve(design @ design.T, design @ target), dtype=np.float64)
    signs = np.array([[1.0], [-1.0]])
    parts = np.maximum(signs * (plane @ design - target), 0) + 0.1
    duals = np.repeat([[1 - quantile], [quantile]], len(target), axis=1)

    def newton_step(wanted: Floats) -> tuple[Floats, Floats, Floats]:
        """Move the plane, parts and duals to change each product by ``wanted`` times its dual."""
        pull = wanted[0] - wanted[1]
        move = inverse @ (weighted @ pull)
        d_duals = signs * (give * (pull - move @ design))
        d_parts = wanted - ratios * d_duals
        # Each side stops just short of its boundary.
        primal_step = 0.9995 / max(0.9995, -(d_parts / parts).min())
        dual_step = 0.9995 / max(0.9995, -(d_duals / duals).min())
        return primal_step * move, primal_step * d_parts, d_duals * dual_step

    for _ in range(500):
        gap = np.vdot(parts, duals) / parts.size
        if gap < 1e-12:
            return plane
        ratios = parts / duals
        give = 1 / (ratios[0] + ratios[1])
        weighted = design * give
        inverse = np.linalg.pinv(weighted @ design.T, hermitian=True)
        _, d_parts, d_duals = newton_step(-parts)
        aim = gap * (np.vdot(parts + d_parts, duals + d_duals) / parts.size / gap) ** 3
        move, d_parts, d_duals = newton_step((aim - d_parts * d_duals) / duals - parts)
        plane = plane + move
        parts = parts + d_parts
        duals = duals + d_duals
    raise ValueError(
        f"The regression for quantile={quantile} did not converge. Try a quantile nearer 0.5."
    )
