# Writes what R's functions of text and of time give. Run it in this folder: Rscript texts.R
invisible(Sys.setlocale("LC_ALL", "C.UTF-8"))
Sys.setenv(TZ = "UTC")
s <- c("Łódź 1!", "Москва_x", "Straße $+<", "a-b ab", "日本語。", "€5 ½", "a\\b]", "ΟΔΟΣ é\tÜ", "abcd abc")
instants <- c("2021-02-03 04:30:00", "2021-02-01 00:00:00", "2021-07-01 04:00:00", "2021-01-31 23:59:59")
t <- as.POSIXct(rep(instants, length.out = length(s)), tz = "UTC")
attr(t, "tzone") <- "America/New_York"
d <- rep(as.Date("2021-02-02"), length(s))
patterns <- c(
  "[^[:alnum:]]", "[[:punct:]]", "[[:upper:]]", "[[:lower:]]+", "[[:alpha:]]", "[[:digit:][:space:]]", "[[:blank:]]",
  "\\<a", "b\\>", "St|Stra", "a|ab|abc", "\\w", "\\W+", "\\d", "[\\w]", "[a\\]", "[]a]", "[^]a-c]", "[a-]", "[+-9]",
  "[a&&b]", ".*?a", "^.", ".$", "\\s.*", "(a|b){2}", "\\$"
)
calls <- c(
  sprintf('gsub(%s, "#", s)', encodeString(patterns, quote = '"')),
  'sub("St|Stra", "", s)', 'sub("St|Stra", "", s, perl = TRUE)', 'gsub("\\\\w", "#", s, perl = TRUE)',
  'gsub("\\\\p{Lu}", "#", s, perl = TRUE)', 'gsub("(a)(b)", "\\\\2\\\\n\\\\\\\\&\\\\1", s)',
  'gsub("a", "\\\\1", s, fixed = TRUE)', 'gsub("([a-z])([a-z]*)", "\\\\U\\\\1\\\\L\\\\2", s, perl = TRUE)',
  'gsub("b*$", "", s)', 'gsub("ł|ss", "#", s, ignore.case = TRUE)', 'grepl("\\\\<a", s)', 'grepl("^[[:upper:]]", s)',
  "toupper(s)", "tolower(s)", 'startsWith(s, "a-")', 'endsWith(s, "]")',
  'as.numeric(difftime(t, d, units = "hours"))', 'as.numeric(difftime(d, t, units = "days"))',
  "format(t)", "format(d)", 'format(t, "%z %Z")', 'format(t, "%H", tz = "Asia/Tokyo")', 'format(t, tz = "UTC")',
  't >= as.POSIXct("2021-02-01", tz = "UTC")', 't < as.POSIXct("2021-02-01 09:00", tz = "Asia/Tokyo")',
  't %in% as.POSIXct("2021-02-01", tz = "UTC")',
  'as.numeric(difftime(t, as.POSIXct("2021-02-01", tz = "Asia/Tokyo"), units = "hours"))'
)
values <- sapply(calls, function(call) eval(str2lang(call)), simplify = FALSE)
found <- list(s = s, t = format(t, tz = "UTC"), values = values)
writeLines(jsonlite::toJSON(found, digits = NA, pretty = TRUE), "texts.json")
