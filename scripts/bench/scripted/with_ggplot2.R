# The report's figures, as a competent user would draw them with ggplot2.
library(ggplot2)
theme_set(theme_classic(base_size = 8))

save <- function(plot, name, height) {
  for (ending in c("png", "pdf")) {
    ggsave(paste0(name, ".", ending), plot, width = 170, height = height, units = "mm", dpi = 300)
  }
}

stones <- read.csv("../stones.csv")
for (column in c("carat", "depth", "table", "price")) {
  for (group in c("cut", "color", "clarity")) {
    base <- ggplot(stones, aes(.data[[column]]))
    name <- paste(column, group, sep = "-")
    save(base + geom_density(aes(colour = .data[[group]])), paste0(name, "-density"), 89)
    save(base + geom_density() + facet_wrap(group, ncol = 3), paste0(name, "-facets"), 120)
  }
}
