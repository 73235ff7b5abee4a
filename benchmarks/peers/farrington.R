# Noufaily's thresholds by R's surveillance, as CSV. Arguments: the counts, how many series, and how many weeks to judge.
suppressMessages(library(surveillance))
arguments <- commandArgs(trailingOnly = TRUE)
rows <- read.csv(arguments[1])
panel <- head(split(rows$cases, rows$series), as.integer(arguments[2]))

thresholds <- function(cases) {
  control <- list(
    range = tail(seq_along(cases), as.integer(arguments[3])), b = 5, w = 3, noPeriods = 10, weightsThreshold = 2.58,
    pastWeeksNotIncluded = 26, pThresholdTrend = 1, thresholdMethod = "nbPlugin", alpha = 0.005, limit54 = c(5, 4)
  )
  upperbound(farringtonFlexible(sts(observed = cases, frequency = 52), control))[, 1]
}

spent <- system.time(found <- unlist(lapply(panel, thresholds)))
write.csv(data.frame(threshold = found, seconds = spent[["user.self"]] + spent[["sys.self"]]), row.names = FALSE)
