# Writes figures.json, which the tests beside it read. With the public tables as CSV in FOLDER:
#
#     python -c "import pandas, sys; [pandas.read_parquet(f'{sys.argv[1]}/{n}.parquet').to_csv(
#         f'{sys.argv[2]}/{n}.csv', index=False) for n in ('claims', 'flchain')]" DATA FOLDER
#     Rscript figures.R FOLDER
suppressMessages({library(glmnet); library(jsonlite); library(MASS); library(quantreg)
                  library(sandwich); library(survival)})
folder <- commandArgs(TRUE)[1]
claims <- head(read.csv(file.path(folder, "claims.csv")), 20000)
claims$coverage <- factor(claims$coverage, sort(unique(claims$coverage), method = "radix"))
costs <- claims[claims$amount > 0, ]
flchain <- read.csv(file.path(folder, "flchain.csv"))
tight <- glm.control(epsilon = 1e-14, maxit = 200)

errors <- function(V) unname(sqrt(diag(V)))
from_glm <- function(formula, family, data, clusters, dispersion = NULL) {
  fit <- glm(formula, family, data, control = tight)
  # The working weights lag the coefficients by a step, so take one more from the optimum.
  fit <- glm(formula, family, data, control = tight, start = coef(fit))
  table <- summary(fit, dispersion = dispersion)$coefficients
  list(coef = unname(coef(fit)), nonrobust = unname(table[, 2]), p_value = unname(table[, 4]),
       HC0 = errors(vcovHC(fit, "HC0")), HC1 = errors(vcovHC(fit, "HC1")),
       HC3 = errors(vcovHC(fit, "HC3")), clustered = errors(vcovCL(fit, clusters, type = "HC1")),
       deviance = deviance(fit), aic = AIC(fit))
}
tweedie <- function(p) quasi("log", list(
  name = "tweedie", varfun = function(mu) mu^p, validmu = function(mu) TRUE,
  dev.resids = function(y, mu, wt)
    2 * wt * (y^(2 - p) / ((1 - p) * (2 - p)) - y * mu^(1 - p) / (1 - p) + mu^(2 - p) / (2 - p)),
  initialize = expression({n <- rep(1, nobs); mustart <- rep(mean(y), nobs)})))
from_cox <- function(formula, ties) {
  control <- coxph.control(eps = 1e-13, toler.chol = 1e-14)
  fit <- coxph(formula, flchain, ties = ties, control = control)
  robust <- coxph(formula, flchain, ties = ties, control = control, robust = TRUE)
  clustered <- coxph(formula, flchain, ties = ties, control = control, cluster = age)
  list(coef = unname(coef(fit)), nonrobust = errors(vcov(fit)), HC0 = errors(vcov(robust)),
       p_value = unname(summary(fit)$coefficients[, 5]), clustered = errors(vcov(clustered)),
       deviance = -2 * fit$loglik[2], aic = AIC(fit), concordance = unname(concordance(fit)$concordance))
}
from_glmnet <- function(X, y, family, alphas, l1_ratio, ...) {
  fit <- glmnet(as.matrix(X), y, family = family, lambda = alphas, alpha = l1_ratio,
                standardize = FALSE, thresh = 1e-22, maxit = 1e8, ...)
  list(alphas = alphas, l1_ratio = l1_ratio, coefs = unname(t(as.matrix(fit$beta))))
}
glmnet.control(epsnr = 1e-14, mxitnr = 1000)

counts <- nclaims ~ coverage + ageph + bm + power + offset(log(expo))
death <- death ~ age + sex + kappa + lambda + mgus
hazard <- Surv(futime, death) ~ age + sex + kappa + lambda + mgus
drivers <- c("ageph", "bm", "power", "agec", "fleet")
blood <- c("age", "kappa", "lambda", "mgus")
# glmnet takes no time of 0, and moves censored times a little; whole days keep it exact.
later <- Surv(flchain$futime + 1 + 0.5 * !flchain$death, flchain$death)
figures <- list(
  gaussian = from_glm(kappa ~ age + sex + lambda + mgus, gaussian(), flchain, flchain$sample.yr),
  logit = from_glm(death, binomial(), flchain, flchain$sample.yr),
  probit = from_glm(death, binomial("probit"), flchain, flchain$sample.yr),
  cloglog = from_glm(death ~ age + sex + mgus, binomial("cloglog"), flchain, flchain$sample.yr),
  poisson = from_glm(counts, poisson(), claims, claims$postcode),
  negative_binomial = from_glm(counts, negative.binomial(1.5), claims, claims$postcode, 1),
  gamma = from_glm(amount ~ coverage + ageph + bm + power, Gamma("log"), costs, costs$postcode),
  tweedie = from_glm(update(counts, amount ~ .), tweedie(1.5), claims, claims$postcode),
  efron = from_cox(hazard, "efron"),
  breslow = from_cox(hazard, "breslow"),
  stratified = from_cox(update(hazard, ~ . + strata(sample.yr)), "efron"),
  quantile = list(coef = unname(coef(rq(kappa ~ age + sex + lambda + mgus, 0.9, flchain)))),
  poisson_path = from_glmnet(claims[drivers], claims$nclaims, "poisson", c(0.05, 0.01, 1e-4), 0.5,
                             offset = log(claims$expo)),
  binomial_path = from_glmnet(flchain[blood], flchain$death, "binomial", c(0.1, 0.01, 1e-4), 1),
  cox_path = from_glmnet(flchain[blood], later, "cox", c(0.1, 0.01, 1e-4), 0.5)
)
lines <- sprintf('"%s": %s', names(figures),
                 sapply(figures, toJSON, digits = I(10), auto_unbox = TRUE, na = "null"))
writeLines(c("{", paste(lines, collapse = ",\n"), "}"), "figures.json")
