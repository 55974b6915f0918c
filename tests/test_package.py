"""How the package behaves in a process: imports, caching, threads, forks and interrupts."""

import ast
import os
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from numpy.testing import assert_array_equal

import mrlr_cvx
from mrlr_cvx.cli import main
from mrlr_cvx.mixture.step import Data

ROOT = Path(__file__).parent.parent
FIT = """
import numpy as np, mrlr_cvx
X = np.random.default_rng(0).normal(size=(300, 80))
def fit(**options):
    return mrlr_cvx.solve(X, np.arange(300) % 3, [[0, 1]], 0.02, 0.01, **options)
"""
# A part may import itself, and parts on earlier lines.
LAYERS = [
    {"arrays", "cluster", "messages"},
    {"averages", "files", "inputs", "kernels", "parallel", "random_rows"},
    {"design", "hierarchy", "tables"},
    {"evidence", "losses", "penalties"},
    {"solver"},
    {"mixture", "problems", "tuning"},
    {"functions"},
    {"models"},
    {"plots", "verify"},
    {"cells", "studies"},
    {"cli"},
]


def python(code, **environment):
    done = subprocess.run(
        [sys.executable, "-c", code], env=os.environ | environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def imports(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield node.module


def test_imports_go_one_way():
    layer = {part: index for index, parts in enumerate(LAYERS) for part in parts}
    for path in (ROOT / "mrlr_cvx").rglob("*.py"):
        part = path.relative_to(ROOT).with_suffix("").parts[1]
        used = {name.split(".")[1] for name in imports(path) if name.startswith("mrlr_cvx.")}
        if not part.startswith("__"):
            assert all(layer[other] < layer[part] for other in used - {part}), path
    for path in (ROOT / "reference" / "mrlr_reference").rglob("*.py"):
        assert not {"mrlr_cvx", "numba"} & {name.split(".")[0] for name in imports(path)}, path


def test_the_solver_and_the_tuning_name_no_loss_or_penalty():
    for path in [*ROOT.glob("mrlr_cvx/solver/*.py"), *ROOT.glob("mrlr_cvx/tuning/*.py")]:
        terms = {name for name in imports(path) if ".losses" in name or ".penalties" in name}
        assert terms <= {"mrlr_cvx.losses.base", "mrlr_cvx.penalties.base"}, path


def test_imports_stay_light():
    python("""
import sys
from mrlr_cvx import *
from mrlr_cvx.solver.fista import _compiled_loop
assert not {"cvxpy", "matplotlib", "hypothesis", "anndata"} & set(sys.modules)
assert not _compiled_loop.signatures
""")
    python("import sys, mrlr_reference; assert not {'numba', 'mrlr_cvx'} & set(sys.modules)")


def test_annotating_loads_neither_scikit_learn_nor_numba(tmp_path):
    model, query = (ROOT / "tests/models" / f"version1{end}" for end in (".npz", "_query.csv.gz"))
    python(f"""
import sys
from mrlr_cvx.cli import main
assert main(["annotate", {str(model)!r}, {str(query)!r}, "--out", {str(tmp_path / "a.csv")!r}]) == 0
assert not {{"numba", "sklearn", "matplotlib"}} & set(sys.modules)
""")


def test_a_second_process_compiles_nothing():
    python(FIT + "fit()")
    log = python(FIT + "fit()", NUMBA_DEBUG_CACHE="1")
    assert "data loaded" in log
    assert "data saved" not in log


def test_no_writable_cache_folder():
    # Root can write anywhere, so leave numba only a locator that applies to no file.
    code = "import mrlr_cvx; print(mrlr_cvx.prox([3.0, 4.0], [], 2.5, 0.0))"
    assert python(code, NUMBA_CACHE_LOCATOR_CLASSES="IPythonCacheLocator").strip() == "[1.5 2. ]"


def test_a_processor_with_no_vector_extensions(small, tmp_path):
    """It fits, and it reads a mixture's data that this processor has used and sent."""
    data = Data(small[0], small[0][:, 0])
    assert len(data.y_in_blocks) == data.design.blocks.n_blocks
    (tmp_path / "data").write_bytes(pickle.dumps(data))
    code = FIT + f"""
import pathlib, pickle
data = pickle.loads(pathlib.Path({str(tmp_path / "data")!r}).read_bytes())
z = data.design.predictor(np.arange(8), np.ones((9, 1)))
assert np.allclose(z[:, 0], 1 + data.X.sum(axis=1))
print(fit().objective)
"""  # fmt: skip
    generic = python(code, NUMBA_CPU_NAME="generic", NUMBA_CACHE_DIR=str(tmp_path))
    assert float(generic) == pytest.approx(float(python(code)), rel=1e-9)


def test_without_the_compiler_a_model_predicts_and_a_fit_says_what_it_needs(small, tmp_path):
    X, y, sets = small
    model = mrlr_cvx.MultiresolutionClassifier(sets).fit(X, y)
    (tmp_path / "model").write_bytes(pickle.dumps((model, X, y)))
    code = f"""
import pathlib, pickle
from mrlr_cvx import *
model, X, y = pickle.loads(pathlib.Path({str(tmp_path / "model")!r}).read_bytes())
print(model.score(X, y))
for estimator in (model, MultiresolutionClassifierCV(), NestedMixtureRegression()):
    try:
        estimator.fit(X, y)
    except RuntimeError as error:
        print(error)
"""
    score, *errors = python(code, NUMBA_DISABLE_JIT="1").splitlines()
    assert float(score) == model.score(X, y)
    assert ["NUMBA_DISABLE_JIT" in error for error in errors] == [True] * 3


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_fit_then_fork():
    python(FIT + """
import os
objective = fit().objective
if os.fork() == 0:
    os._exit(fit().objective != objective)
assert os.wait()[1] == 0
""")  # fmt: skip


def test_ctrl_c_stops_a_fit_and_the_next_one_works():
    python(FIT + """
import _thread, threading
objective = fit().objective
hard = (X.cumsum(1).cumsum(1), np.arange(300) % 9, [], 1e-9, 0)
mrlr_cvx.solve(*hard, max_iter=20_000)  # numba can swallow an interrupt while it loads a kernel.
threading.Timer(0.5, _thread.interrupt_main).start()
try:
    for _ in range(20):
        mrlr_cvx.solve(*hard, max_iter=10**12)
    raise AssertionError("The fits went on to their end.")
except KeyboardInterrupt:
    assert fit().objective == objective
""")  # fmt: skip


def test_threads_give_the_same_answer(small):
    with ThreadPoolExecutor(2) as pool:
        fits = list(pool.map(lambda _: mrlr_cvx.solve(*small, 0.01, 0.01), range(8)))
    for fit in fits:
        assert_array_equal(fit.beta, fits[0].beta)


def test_demo(capsys):
    assert main(["demo"]) == 0
    lines = capsys.readouterr().out.splitlines()

    def words(start):
        return next(line for line in lines if line.strip().startswith(start)).split()

    assert float(words("Held-out accuracy")[5]) > 0.75
    assert int(words("no evidence of a split")[8]) > 0
    assert float(words("Certificate")[-1]) <= 1e-6
    assert float(words("probabilities differ")[-1]) < 1e-4
