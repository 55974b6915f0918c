"""Grade glmnet, in R, through the JSON route: called rightly, too loosely, and standardising."""

import argparse
import subprocess
import tempfile
from pathlib import Path

from mrlr_cvx.verify import grade, write_problems

PEER = Path(__file__).parent / "peers" / "glmnet_answers.R"
# (standardize, thresh), and the words that the report should have.
RUNS = {
    ("FALSE", "1e-14"): "solve: pass",
    ("FALSE", "1e-7"): "(not converged)",
    ("TRUE", "1e-14"): "standardize=FALSE",
    ("TRUE", "1e-7"): "standardize=FALSE",
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--glmnet", default="Rscript", help="an Rscript with glmnet and jsonlite")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0])
    parser.add_argument("--weights", action="store_true", help="include feature and row weights")
    arguments = parser.parse_args()

    surprises = 0
    with tempfile.TemporaryDirectory() as folder:
        problems, answers = Path(folder) / "problems.json", Path(folder) / "answers.json"
        for seed in arguments.seeds:
            options = {"lam_zero": True, "min_class_size": 2, "weights": arguments.weights}
            write_problems(problems, tasks=["solve"], seed=seed, **options)
            for settings, expected in RUNS.items():
                subprocess.run([arguments.glmnet, PEER, problems, answers, *settings], check=True)
                [report] = grade(problems, answers)
                summary = str(report).split("\n\nSmallest")[0]
                print("seed {}, standardize={}, thresh={}".format(seed, *settings))
                print(summary, end="\n\n", flush=True)
                surprises += expected not in summary
    print(f"{surprises} of {len(RUNS) * len(arguments.seeds)} reports were not as expected")
    return bool(surprises)


if __name__ == "__main__":
    raise SystemExit(main())
