"""Time mrlr_cvx, or its reference with Clarabel or SCS, on the problem in a folder."""

import sys

from exchange import TOL, read_problem, timed, write_path

solver, (X, y, gammas) = sys.argv[1], read_problem()
options = {"tol": TOL} | ({"loss": "squares"} if y.ndim == 2 else {})
if solver == "fista":
    import mrlr_cvx

    mrlr_cvx.solve_path(X, y, [], gammas[::25], 0.0, **options)  # Loads the compiled kernels.
    with timed():
        fits = mrlr_cvx.solve_path(X, y, [], gammas, 0.0, **options)
else:
    from mrlr_reference import solve

    with timed():
        fits = [solve(X, y, [], gamma, 0.0, solver=solver, **options) for gamma in gammas]
write_path((fit.beta for fit in fits), [fit.intercept for fit in fits])
