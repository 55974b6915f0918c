"""Functions from the user that return cvxpy expressions: calling, checking and evaluating them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Protocol

import cvxpy as cp
import numpy as np
from cvxpy.atoms.affine.add_expr import AddExpression

from mrlr_reference.errors import InputError

_ARGUMENTS = {
    "loss": "z, y",
    "penalty": "nu, sets, gamma, lam",
    "objective": "X, y, sets, gamma, lam, beta, intercept",
}
# A conic solver meets a constraint only to about this, for numbers near 1.
_SLACK = 1e-8


class HasExpression(Protocol):
    @property
    def expression(self) -> Callable[..., cp.Expression]: ...


Term = Callable[..., cp.Expression] | HasExpression


@dataclass(frozen=True)
class OwnTerm:
    """A loss, penalty or objective from the user. `role` says which."""

    role: str
    function: Callable[..., cp.Expression]

    @classmethod
    def checked(cls, role: str, given: Any) -> OwnTerm:
        function = getattr(given, "expression", given)
        if not callable(function) or isinstance(function, cp.Expression):
            raise InputError(
                f"{role} must be a function {role}({_ARGUMENTS[role]}) that returns a cvxpy "
                f"expression, or have one as its .expression. It is {given!r}."
            )
        return cls(role, function)

    def __call__(self, *arguments: Any, shapes: list[tuple[int, ...]]) -> cp.Expression:
        """The expression, if it is convex and has one of the shapes. A scalar has shape ()."""
        call = f"{self.role}({_ARGUMENTS[self.role]})"
        try:
            term = self.function(*arguments)
        except Exception as error:
            raise InputError(
                f"{call} raised {type(error).__name__}: {error}\nIt is given cvxpy variables, so "
                "write it with cvxpy's functions, and not numpy's."
            ) from error
        if isinstance(term, int | float):  # Such as the sum over no sets.
            term = cp.Constant(float(term))
        if not isinstance(term, cp.Expression):
            raise InputError(f"{call} must return a cvxpy expression, not {type(term).__name__}.")
        if shapes == [()] and term.size == 1:
            term = cp.sum(term) if term.shape else term
        if term.shape not in shapes:
            wanted = "a scalar" if shapes == [()] else f"shape {shapes[0]} or {shapes[1]}"
            advice = "Sum its entries." if shapes == [()] else "Leave the mean over rows to us."
            raise InputError(f"{call} has shape {term.shape}, but must return {wanted}. {advice}")
        if not term.is_convex() or term.is_complex():
            raise InputError(
                f"{call} is not convex by cvxpy's rules (DCP): its curvature is "
                f"{term.curvature.lower()}. Check its signs, and use atoms such as cp.logistic "
                "and cp.log_sum_exp in place of their formulas."
            )
        given = {v.id for a in arguments if isinstance(a, cp.Expression) for v in a.variables()}
        if any(variable.id not in given for variable in term.variables()):
            raise InputError(
                f"{call} has a cp.Variable of its own, so it has no value at given coefficients. "
                "Add such a term to the problem from build_problem."
            )
        return term


def value_of(expression: cp.Expression) -> float:
    """The value at the variables' values, which is inf outside the expression's domain."""
    if any(parameter.value is None for parameter in expression.parameters()):
        raise InputError("A cp.Parameter in your term has no value. Set its value first.")
    with np.errstate(all="ignore"):
        # cvxpy alone would give inv_pos(−1) the value −1.
        sizes = [np.abs(variable.value).max() for variable in expression.variables()]
        slack = _SLACK * max([1.0, *sizes])
        if any(np.max(constraint.violation()) > slack for constraint in _domain(expression)):
            return np.inf
        value = float(expression.value)
    return np.inf if np.isnan(value) else value


def size_of_terms(expression: cp.Expression) -> float:
    """Σ |term| over the terms that the expression adds up. Unlike their sum, it cannot cancel."""
    if isinstance(expression, AddExpression):
        return sum(map(size_of_terms, expression.args))
    with np.errstate(all="ignore"):
        return abs(float(expression.value))


def _domain(expression: cp.Expression) -> Iterator[cp.Constraint]:
    if isinstance(expression, cp.transforms.indicator):
        yield from expression.args
        return
    try:
        yield from expression.domain
    except TypeError:  # cvxpy cannot list the domain of anything that holds an indicator.
        for argument in expression.args:
            yield from _domain(argument)
