"""Time one CellTypist fit to train.h5ad in a folder, and score it on test.h5ad."""

import sys
import time

import celltypist
import scanpy

train, test = (scanpy.read_h5ad(f"{sys.argv[1]}/{name}.h5ad") for name in ("train", "test"))
for data in (train, test):
    scanpy.pp.normalize_total(data, target_sum=1e4)
    scanpy.pp.log1p(data)
start = time.perf_counter()
model = celltypist.train(train, labels="cell_type", n_jobs=1)
seconds = time.perf_counter() - start
predicted = celltypist.annotate(test, model=model).predicted_labels["predicted_labels"]
accuracy = (predicted.astype(str) == test.obs["cell_type"].astype(str)).mean()
print(f"CellTypist: accuracy {accuracy:.4f}, {len(model.features)} genes, {seconds:.1f} s")
