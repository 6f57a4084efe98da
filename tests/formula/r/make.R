# Writes the data, and what lm makes of each line of formulas.txt. Run it in this folder: Rscript make.R
# The splines of pmax(x, 0) have knots on the boundary, and need a release after R 4.2, which moves them inside.
library(splines)
set.seed(1)
n <- 72
normal <- function() round(rnorm(n), 3)
data <- data.frame(
  y = normal(), x = normal(), z = normal(), p = round(rexp(n) + 0.1, 3), k = sample(rep(1:4, n / 4)),
  a = rep(c("mid", "low", "top"), n / 3), b = rep(c("no", "yes"), n / 2), flag = rep(c(TRUE, FALSE), each = n / 2),
  many = rep(paste0("g", 1:9), each = n / 9), gap = replace(normal(), c(2, 11, 40), NA),
  hole = replace(sample(c("u", "v"), n, TRUE), c(3, 11), NA), day = format(as.Date("2020-01-01") + sample(60, n, TRUE)),
  Solar.R = normal(), `my col` = round(runif(n, 1, 9), 2), class = normal(), lambda = normal(), check.names = FALSE
)
new <- data[c(1, 11, 38, 63), ]
new$x <- c(-3.5, 0.1, 4, 0.7)
new$p <- c(0.01, 9, 1, 2)
write.csv(data, "data.csv", row.names = FALSE)
write.csv(new, "new.csv", row.names = FALSE)

numbers <- function(x) paste0("[", paste(ifelse(is.na(x), "NaN", sprintf("%.12g", x)), collapse = ","), "]")
strings <- function(x) paste0("[", paste(encodeString(x, quote = '"'), collapse = ","), "]")
predicts <- TRUE
lines <- character()
for (text in readLines("formulas.txt")) {
  if (startsWith(text, "#")) {
    predicts <- FALSE
    next
  }
  fit <- suppressWarnings(lm(as.formula(text), data))
  matrix <- model.matrix(fit)
  lines <- c(lines, sprintf(
    '{"formula":%s,"rows":%d,"names":%s,"checksums":%s,"fitted":%s,"predicted":%s}',
    encodeString(text, quote = '"'), nobs(fit), strings(colnames(matrix)),
    numbers(sin(seq_len(nrow(matrix))) %*% matrix), numbers(head(fitted(fit), 3)),
    if (predicts) numbers(suppressWarnings(predict(fit, new))) else "null"
  ))
}
writeLines(lines, "lm.jsonl")
