# Write expected/PACKAGE.tsv.gz: R packages' outputs on the synthetic tables in this directory.
#
#   apt-get install r-bioc-edger r-bioc-deseq2 r-bioc-metagenomeseq r-bioc-sva r-bioc-limma \
#       r-bioc-preprocesscore r-cran-gunifrac r-cran-huge r-cran-vegan
#   cd tests/reference && Rscript generate.R
#
# Debian has no pamr, so it runs only by name, with conda-forge's R:
#
#   micromamba create -p /tmp/pamr -c conda-forge r-pamr && /tmp/pamr/bin/Rscript generate.R pamr
#
# `Rscript generate.R inputs` simulates the tables again; all outputs must then be regenerated.

write_tsv <- function(frame, file) write.table(frame, file, sep = "\t", quote = FALSE, row.names = FALSE)
read_counts <- function(name) as.matrix(read.delim(paste0(name, ".tsv"), row.names = 1))

# Zero-inflated log-normal abundances with batch, condition and age effects, read at uneven depths.
simulate_counts <- function(samples, taxon_count, depth, min_prevalence) {
  draw_effect <- function(design, sd) matrix(rnorm(taxon_count * ncol(design), 0, sd), taxon_count) %*% t(design)
  logs <- seq(3, -3, length.out = taxon_count) + draw_effect(diag(nrow(samples)), 1.2) +
    draw_effect(model.matrix(~ 0 + batch, samples), 0.7) +
    draw_effect(model.matrix(~ 0 + condition + scale(age), samples), 0.3)
  prevalence <- exp(seq(0, log(min_prevalence), length.out = taxon_count))
  abundances <- exp(logs) * (runif(length(logs)) < pmin(1, 1.3 * prevalence))
  counts <- apply(abundances, 2, function(p) rmultinom(1, depth * rlnorm(1, 0, 0.6), p))
  dimnames(counts) <- list(sprintf("t%02d", seq_len(taxon_count)), samples$sample)
  counts[rowSums(counts) > 0, ]
}

write_inputs <- function() {
  set.seed(1)
  samples <- data.frame(
    sample = sprintf("s%02d", 1:24), batch = rep(c("a", "b", "c"), c(10, 8, 6)),
    condition = c("control", "disease"), age = sample(20:70, 24)
  )
  write_tsv(samples, "samples.tsv")
  tables <- list(shotgun = simulate_counts(samples, 40, 2e6, 0.3), amplicon = simulate_counts(samples, 70, 3000, 0.03))
  for (name in names(tables)) {
    write_tsv(data.frame(taxon = rownames(tables[[name]]), tables[[name]]), paste0(name, ".tsv"))
  }
}

divide_columns <- function(x, divisors) sweep(x, 2, divisors, "/")
compute_proportions <- function(x) divide_columns(x, colSums(x))
fill_zeros <- function(x) replace(x, x == 0, 0.65 * min(x[x > 0]))
compute_logs <- function(x) log(fill_zeros(compute_proportions(x)))
rank_rows <- function(x) t(apply(compute_proportions(x), 1, rank))

# For each package, its outputs on the counts x, named by the arguments of `normalize --method`.
OUTPUTS <- list(
  base = function(x, samples) list(
    "tss" = compute_proportions(x),
    "uq" = divide_columns(x, apply(x, 2, function(v) quantile(v[v > 0], 0.75))),
    "med" = divide_columns(x, apply(x, 2, function(v) median(v[v > 0]))),
    "log" = compute_logs(x),
    "ast" = asin(sqrt(compute_proportions(x))),
    "std" = t(scale(t(compute_proportions(x)))),
    "rank:ties=average" = rank_rows(x),
    "blom:ties=average" = qnorm((rank_rows(x) - 3 / 8) / (ncol(x) + 1 / 4))
  ),
  edgeR = function(x, samples) list(
    "tmm" = cpm(calcNormFactors(DGEList(x), method = "TMM")),
    "tmmwsp" = cpm(calcNormFactors(DGEList(x), method = "TMMwsp")),
    "logcpm" = cpm(fill_zeros(x), log = TRUE),
    "logcpm:zeros=keep" = cpm(x, log = TRUE)
  ),
  DESeq2 = function(x, samples) {
    dataset <- DESeqDataSetFromMatrix(x, samples, ~1)
    list(
      "rle" = counts(estimateSizeFactors(dataset, type = "poscounts"), normalized = TRUE),
      "vst" = varianceStabilizingTransformation(pmax(x, 1L), fitType = "mean")
    )
  },
  metagenomeSeq = function(x, samples) list(
    "css" = MRcounts(cumNorm(newMRexperiment(x)), norm = TRUE),
    "css:level=0.75" = MRcounts(cumNorm(newMRexperiment(x), p = 0.75), norm = TRUE)
  ),
  GUniFrac = function(x, samples) list("gmpr" = divide_columns(x, GMPR(x))),
  huge = function(x, samples) list(
    "npn" = t(huge.npn(t(compute_proportions(x)), npn.func = "truncation", verbose = FALSE))
  ),
  vegan = function(x, samples) list(
    "clr" = t(decostand(t(fill_zeros(compute_proportions(x))), "clr")),
    "rclr" = t(decostand(t(x), "rclr")),
    "hellinger" = t(decostand(t(x), "hellinger")),
    "presence" = decostand(x, "pa")
  ),
  preprocessCore = function(x, samples) {
    logs <- mapped <- compute_logs(x)
    is_reference <- samples$batch == "a"
    # The FSQN package is in neither distribution; it is this call for each taxon.
    for (batch in c("b", "c")) for (i in seq_len(nrow(x))) {
      columns <- samples$batch == batch
      mapped[i, columns] <- normalize.quantiles.use.target(matrix(logs[i, columns]), logs[i, is_reference])
    }
    target <- normalize.quantiles.determine.target(logs[, is_reference])
    list(
      "qn" = normalize.quantiles(logs),
      "qn --batch batch --reference-batch a" = normalize.quantiles.use.target(logs, target),
      "fsqn --batch batch --reference-batch a" = mapped
    )
  },
  limma = function(x, samples) list(
    "limma --batch batch" = removeBatchEffect(compute_logs(x), samples$batch),
    "limma --batch batch --covariate condition --covariate age" =
      removeBatchEffect(compute_logs(x), samples$batch, design = model.matrix(~ condition + age, samples))
  ),
  sva = function(x, samples) {
    run_combat <- function(...) ComBat(compute_logs(x), samples$batch, ...)
    list(
      "combat --batch batch" = run_combat(),
      "combat --batch batch --reference-batch a" = run_combat(ref.batch = "a"),
      "combat:mean_only=true --batch batch" = run_combat(mean.only = TRUE),
      "combat --batch batch --covariate condition --covariate age" =
        run_combat(mod = model.matrix(~ condition + age, samples)),
      "combat_seq --batch batch" = ComBat_seq(x, samples$batch),
      "combat_seq --batch batch --covariate condition" = ComBat_seq(x, samples$batch, samples$condition)
    )
  },
  pamr = function(x, samples) list(
    "bmc --batch batch" = pamr.batchadjust(list(x = compute_logs(x), batchlabels = factor(samples$batch)))$x
  )
)

write_outputs <- function(package) {
  suppressMessages(library(package, character.only = TRUE))
  samples <- read.delim("samples.tsv")
  rows <- NULL
  for (table in c("shotgun", "amplicon")) {
    x <- read_counts(table)
    outputs <- OUTPUTS[[package]](x, samples)
    for (arguments in names(outputs)) {
      values <- matrix(sprintf("%.11g", outputs[[arguments]]), nrow(x), dimnames = list(NULL, colnames(x)))
      rows <- rbind(rows, data.frame(table, arguments, taxon = rownames(x), values))
    }
  }
  file <- gzfile(sprintf("expected/%s.tsv.gz", package), "w")
  writeLines(sprintf("# %s %s, R %s", package, packageVersion(package), getRversion()), file)
  write_tsv(rows, file)
  close(file)
}

targets <- commandArgs(trailingOnly = TRUE)
if (length(targets) == 0) targets <- setdiff(names(OUTPUTS), "pamr")
for (target in targets) if (target == "inputs") write_inputs() else write_outputs(target)
