# Time glmnet on the problem in a folder.
suppressMessages({library(Matrix); library(glmnet)})
arguments <- commandArgs(trailingOnly = TRUE)
path <- function(name) file.path(arguments[1], name)
read <- function(name, what) readBin(path(name), what, file.size(path(name)))

shape <- read("shape", "integer")
X <- if (file.exists(path("rows"))) {
  sparseMatrix(i = read("rows", "integer"), p = read("starts", "integer"),
               x = read("values", "double"), dims = shape[1:2], index1 = FALSE)
} else {
  matrix(read("values", "double"), shape[1], shape[2])
}
is_squares <- file.exists(path("responses"))
y <- if (is_squares) matrix(read("responses", "double"), shape[1]) else factor(read("y", "integer"))
glmnet.control(fdev = 0, devmax = 1, mxit = 1e6)

cat("ready\n"); flush(stdout())
seconds <- system.time(fit <- suppressWarnings(glmnet(
  X, y, family = if (is_squares) "mgaussian" else "multinomial",
  type.multinomial = "grouped", standardize = FALSE,
  lambda = read("gammas", "double"), thresh = as.numeric(arguments[2]), maxit = 1e8
)))[["elapsed"]]
cat(seconds, "\n"); flush(stdout())

entries <- do.call(rbind, lapply(seq_along(fit$beta), function(k) {
  found <- summary(fit$beta[[k]])
  cbind(found$j - 1, found$i - 1, rep(k - 1, nrow(found)), found$x)
}))
writeBin(as.double(t(entries)), path("entries"))
writeBin(as.double(fit$a0), path("intercepts"))
