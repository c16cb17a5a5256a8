# bnlearn's hc or tabu, by BIC: Rscript run_bnlearn.R ALGORITHM ROWS.csv
arguments <- commandArgs(trailingOnly = TRUE)
rows <- read.csv(arguments[2], colClasses = "factor", check.names = FALSE, na.strings = "")
rows <- Filter(function(column) nlevels(column) > 1, rows)  # bnlearn refuses a constant column
cat("ready\n")
flush(stdout())
arcs <- bnlearn::arcs(getExportedValue("bnlearn", arguments[1])(rows, score = "bic"))
cat(sprintf('result {"edges": [%s]}\n', paste(sprintf('["%s", "%s"]', arcs[, "from"], arcs[, "to"]), collapse = ", ")))
