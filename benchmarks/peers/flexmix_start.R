# Time one random start of flexmix with its glmnet driver, and write each row's component.
suppressMessages({library(flexmix); library(glmnet)})
arguments <- commandArgs(trailingOnly = TRUE)
data <- read.csv(arguments[1])
set.seed(as.integer(arguments[2]))
seconds <- system.time(fit <- suppressWarnings(
  flexmix(y ~ ., data = data, k = 4, model = FLXMRglmnet(adaptive = FALSE))
))[["elapsed"]]
cat(seconds, clusters(fit), "\n")
