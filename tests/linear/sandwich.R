# Freezes the covariances of R's sandwich package for test_sandwich.py. Run it in this folder: Rscript sandwich.R
library(sandwich)
set.seed(12)
n <- 90
rows <- data.frame(firm = sample(14, n, TRUE, prob = (1:14)^1.5), year = sample(9, n, TRUE), g = sample(c("p", "q", "r"), n, TRUE))
rows$a <- round(exp(rnorm(n) / 2) + rnorm(14)[rows$firm], 3)
rows$b <- round(as.numeric(arima.sim(list(ar = 0.6), n)) + rnorm(9)[rows$year], 3)
rows$k <- round(runif(n, 0.5, 3), 3)
noise <- as.numeric(arima.sim(list(ar = 0.6), n)) + rnorm(14)[rows$firm] + rnorm(9)[rows$year]
rows$y <- round(1 + rows$a - rows$b + noise, 3)
rows$yes <- as.integer(rows$y / 2 + rlogis(n) > 1)
rows$count <- rpois(n, exp(rows$y / 5))
write.csv(rows, "sandwich_rows.csv", row.names = FALSE)

exact <- glm.control(1e-14, 100)
fits <- list(
  squared = lm(y ~ a + b, rows), weighted = lm(y ~ a + b, rows, weights = k),
  binomial = glm(yes ~ a + b, binomial, rows, control = exact), poisson = glm(count ~ a + b, poisson, rows, control = exact)
)
# With weights, vcovCL's HC3 applies the transpose of the cluster's hat matrix, and is then not the jackknife. So it is
# given the same fit as unweighted least squares, on rows that are scaled by the roots of their working weights.
unweighted <- function(fit) {
  root <- sqrt(if (is.null(weights(fit, "working"))) 1 else weights(fit, "working"))
  lm(I(root * residuals(fit, "working")) ~ 0 + I(root * model.matrix(fit)))
}
kinds <- list(
  HC3 = function(fit) vcovHC(fit, "HC3"),
  CR3 = function(fit) vcovCL(unweighted(fit), rows$firm, type = "HC3"),
  cluster = function(fit) vcovCL(fit, ~firm, type = "HC1"),
  HAC = function(fit) NeweyWest(fit, lag = 5, prewhite = FALSE),
  `two-way CR3` = function(fit) vcovCL(unweighted(fit), rows[c("firm", "year")], type = "HC3", multi0 = FALSE),
  `two-way cluster` = function(fit) vcovCL(fit, ~firm + year, type = "HC1", multi0 = FALSE)
)
found <- expand.grid(fit = names(fits), kind = names(kinds), stringsAsFactors = FALSE)
cells <- t(mapply(function(fit, kind) c(kinds[[kind]](fits[[fit]])), found$fit, found$kind))
write.csv(cbind(found, signif(unname(cells), 12)), "sandwich_covariances.csv", row.names = FALSE)
