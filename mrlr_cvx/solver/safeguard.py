"""A fit never returns a point that is worse than the one it began from."""

from mrlr_cvx.solver.certificate import Certificate, Certifier
from mrlr_cvx.solver.solution import Status


def no_worse_than(
    start: Certificate, found: Certificate, status: Status, certifier: Certifier, tol: float
) -> tuple[Certificate, Status]:
    """The better of the two, at the γ of `found`. Momentum can carry FISTA uphill."""
    if status == "converged" and found.objective <= start.objective:
        return found, status
    start = certifier.certify(start.point, found.gamma, tol)
    if found.objective <= start.objective:
        return found, status
    if status != "converged" or certifier.error(start) <= tol:
        return start, "converged" if start.gap <= tol else status
    # A gap also bounds the excess of any better point. A KKT residual does not.
    return (start._replace(gap=found.gap) if found.gap <= tol else found), status
