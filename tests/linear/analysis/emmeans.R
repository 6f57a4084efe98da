# Writes emmeans.json, the reference for test_estimability.py:  Rscript emmeans.R
# For each design: its rows, and emmeans' pairs of each factor's levels and its prediction in every cell, with NA where
# they are not estimable; and the degrees of freedom and F of dropping each term.
library(emmeans); library(jsonlite)
set.seed(1)

cells <- function(text, names) {
  rows <- do.call(rbind, strsplit(strsplit(text, " ")[[1]], ""))
  data <- setNames(as.data.frame(rows), names)[rep(seq_len(nrow(rows)), sample(4:6, nrow(rows), TRUE)), ]
  data$x <- round(rnorm(nrow(data)), 2)
  data$y <- rpois(nrow(data), exp(2 + data$x / 3 + as.integer(factor(data[[2]])) / 6))
  data
}

design <- function(formula, text, family = "gaussian") {
  names <- c("a", "b", "c")[seq_len(regexpr(" ", text) - 1)]
  data <- cells(text, names)
  fit <- glm(as.formula(formula), family, data, control = list(epsilon = 1e-10))
  if (family == "gaussian") fit <- lm(as.formula(formula), data)
  grid <- ref_grid(fit, data = data, nesting = NULL)
  pairs <- function(name) {
    found <- summary(contrast(suppressMessages(emmeans(grid, name, weights = "proportional")), "revpairwise"))
    setNames(Map(c, found$estimate, found$SE), found$contrast)
  }
  terms <- drop1(fit, test = if (family == "gaussian") "F" else "none")[-1, ]
  list(formula = formula, family = family, data = data, pairs = sapply(names, pairs, simplify = FALSE),
       cells = as.data.frame(summary(grid)), df = setNames(as.list(terms$Df), rownames(terms)),
       f = setNames(as.list(terms[["F value"]]), if (family == "gaussian") rownames(terms)))
}

write_json(list(
  nested = design("y ~ a + b", "p1 p2 p3 q4 q5 q6"),
  nested_first = design("y ~ b + a + x", "p1 p2 q3 q4 r5 r6"),
  nested_twice = design("y ~ a + b + c + x", "p1A p1B p2C p2D q3E q3F q4G"),
  nested_and_crossed = design("y ~ a + b + c", "p1A p1B p2A p2B q3A q3B q4A q4B"),
  nested_counts = design("y ~ a + b + x", "p1 p2 p3 q4 q5", "poisson"),
  empty_cell = design("y ~ a * b", "p1 p2 p3 q1 q2 q3 r1 r2"),
  empty_first_cell = design("y ~ a * b + x", "p2 p3 q1 q2 q3 r1 r2 r3"),
  empty_diagonal = design("y ~ a * b", "p2 p3 p4 q1 q3 q4 r1 r2 r3 r4 s1 s2 s3 s4"),
  empty_cell_counts = design("y ~ a * b", "p1 p2 q1 q2 r2", "poisson"),
  empty_but_additive = design("y ~ a + b", "p1 p2 q2 q3 r3 r4"),
  disconnected = design("y ~ a + b + x", "p1 p2 q1 q2 r3 r4 s3 s4"),
  three_islands = design("y ~ a + b", "p1 p2 q2 r3 s3 s4 t5"),
  disconnected_counts = design("y ~ a + b + c", "p1A p2B q1B q2A q2B r3A s3B s4A r4A r4B", "poisson")
), "emmeans.json", digits = NA, auto_unbox = TRUE, dataframe = "columns", na = "null")
