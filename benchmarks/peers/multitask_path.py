"""Time the multi-task lasso of scikit-learn, celer or skglm on the problem in a folder."""

import sys

import numpy as np
from exchange import TOL, read_problem, timed, write_path
from scipy import sparse


def centred(path):
    """For a path that has no intercept. It takes dense X, so a sparse one is filled in first."""

    def with_intercept(X, Y, gammas):
        mean = X.mean(axis=0)
        coefs = path(np.asfortranarray(X - mean), np.asfortranarray(Y - Y.mean(axis=0)), gammas)[1]
        betas = coefs.transpose(2, 1, 0)
        return betas, Y.mean(axis=0) - mean @ betas

    return with_intercept


def scikit_learn(X, Y, gammas):
    from sklearn.linear_model import MultiTaskLasso

    model, betas, intercepts = MultiTaskLasso(tol=TOL, max_iter=10**6, warm_start=True), [], []
    for gamma in gammas:
        betas.append(model.set_params(alpha=gamma).fit(X, Y).coef_.T.copy())
        intercepts.append(model.intercept_)
    return betas, intercepts


@centred
def scikit_learn_path(X, Y, gammas):
    from sklearn.linear_model import lasso_path

    return lasso_path(X, Y, alphas=gammas, tol=TOL, max_iter=10**6)


@centred
def celer(X, Y, gammas):
    from celer.homotopy import mtl_path

    return mtl_path(X, Y, alphas=gammas, tol=TOL, max_iter=1000)


def skglm(X, Y, gammas):
    from skglm import MultiTaskLasso

    model = MultiTaskLasso(tol=TOL, max_iter=1000, warm_start=True)
    coefs = model.path(X, Y, gammas)[1].transpose(2, 1, 0)
    return coefs[:, :-1], coefs[:, -1]


name, (X, Y, gammas) = sys.argv[1], read_problem()
path = {"celer": celer, "skglm": skglm, "scikit-learn": scikit_learn_path}[name]
if sparse.issparse(X) and name == "scikit-learn":
    path = scikit_learn
elif sparse.issparse(X) and name == "celer":
    X = X.toarray()
path(X, Y, gammas[:3])  # Imports and compiles.
with timed():
    found = path(X, Y, gammas)
write_path(*found)
