# Writes files beside this script, which the tests read without R.
library(haven)
visits <- data.frame(
  wage = labelled_spss(c(10.5, 99, 12, NA), c(Refused = 99), na_values = 99, label = "Hourly wage"),
  dose = labelled(c(3, 1, 2, 1), c(Placebo = 1, Low = 2, High = 3), label = "Dose given"),
  arm = factor(c("Low", "High", NA, "Placebo"), c("Placebo", "Low", "High")),
  town = c("Köln", NA, "Oslo", "Köln"),
  count = c(1L, NA, 3L, 4L),
  day = as.Date(c("2020-01-31", NA, "1969-12-31", "2020-03-01")),
  seen = as.POSIXct(c("2020-01-31 06:00", NA, "2020-07-01 18:30", NA), tz = "America/New_York")
)
saveRDS(visits, "visits.rds")
saveRDS(1:3, "vector.rds")
write_sas(data.frame(wage = structure(c(10.5, NA, 12), label = "Hourly wage"), day = visits$day[1:3]),
          "visits.sas7bdat")

# The table of test_same_table.py.
table <- data.frame(
  wage = c(10.5, NA, 12.25, -3),
  arm = c("low", "high", "", "low"),
  day = as.Date(c("2020-02-29", "1959-12-31", NA, "2021-01-01")),
  seen = as.POSIXct(c("2020-02-29 06:30:00", NA, "1959-12-31 23:59:59", "2021-01-01 00:00:00"), tz = "UTC"),
  stay = hms::hms(hours = c(30.5, 0.25, NA, 100))
)
write_sas(table, "table.sas7bdat")
saveRDS(table, "table.rds")
saveRDS(data.frame(site = c("a", "b", "c", "Total"), x = c(1, 2, 4, 7)), "total.rds")

# The layouts of other packages' classes, without those packages.
classed <- function(x, class, ...) structure(x, class = class, ...)
setClass("Period", contains = "numeric", slots = sapply(c("year", "month", "day", "hour", "minute"), \(x) "numeric"))
period <- function(month) new("Period", c(36, NA), year = c(0, NA), month = c(month, NA), day = c(1, NA), hour = c(2, NA), minute = c(30, NA))
classes <- list(
  idate = classed(c(18321L, NA), c("IDate", "Date")),
  yearmon = classed(c(2020 + 1 / 12, NA), "yearmon"),
  yearqtr = classed(c(2020.75, NA), "yearqtr"),
  yearmonth = classed(c(18293, NA), c("yearmonth", "vctrs_vctr")),
  chron = classed(c(1.5, NA), c("chron", "dates", "times"), origin = c(month = 2, day = 28, year = 2020)),
  nanotime = classed(unclass(bit64::as.integer64(c("1582956000000000000", NA))), "nanotime"),
  weeks = as.difftime(c(-1, NA), units = "weeks"),
  times = classed(c(0.25, NA), "times"),
  period = period(0),
  months = period(1)
)
saveRDS(classed(classes, "data.frame", row.names = 1:2), "classes.rds")
