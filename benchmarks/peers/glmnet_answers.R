# Answer the problems from `mrlr-cvx check write` with glmnet. It reads the file as it is.
# Usage: Rscript glmnet_answers.R PROBLEMS ANSWERS STANDARDIZE THRESH
suppressMessages({library(glmnet); library(jsonlite)})
arguments <- commandArgs(trailingOnly = TRUE)
glmnet.control(fdev = 0, devmax = 1, mxit = 1e6, pmin = 1e-14)

why_not <- function(problem) {
  if (problem$task != "solve") return("glmnet has no prox")
  if (problem$lam > 0) return("glmnet has no fusion penalty")
  if (min(table(problem$y)) < 2) return("glmnet needs two rows in each class")
  if (ncol(problem$X) < 2) return("glmnet needs two columns")
  NULL
}

answer <- function(problem) {
  reason <- why_not(problem)
  if (!is.null(reason)) return(list(id = problem$id, unsupported = reason))
  factors <- if (is.null(problem$feature_weights)) rep(1, ncol(problem$X)) else problem$feature_weights
  fit <- suppressWarnings(glmnet(
    problem$X, factor(problem$y), family = "multinomial", type.multinomial = "grouped",
    # glmnet rescales the factors to a mean of 1.
    lambda = problem$gamma * mean(factors), penalty.factor = factors, weights = problem$sample_weight,
    standardize = as.logical(arguments[3]), thresh = as.numeric(arguments[4]), maxit = 1e7
  ))
  beta <- sapply(fit$beta, function(column) as.numeric(column[, 1]))
  list(id = problem$id, beta = unname(beta), intercept = as.numeric(fit$a0), converged = fit$jerr == 0)
}

problems <- fromJSON(arguments[1], simplifyDataFrame = FALSE)$problems
write_json(lapply(problems, answer), arguments[2], auto_unbox = TRUE, digits = NA)
