"""The options of the regression commands, described once for Python and the command line."""

TABLE_PARAMETERS = {
    "table": "A table with a header and a row for each observation: text, Excel or Parquet.",
    "plot": "Draw the fit and its diagnostics to this PNG, SVG or PDF file.",
    "json": "Print one JSON object at full precision.",
}
FIT_PARAMETERS = {
    "family": "For counts, negbin (or quasipoisson; poisson only if they are not over-dispersed). "
    "Also gaussian, binomial, quasibinomial, multinomial and gamma. By default numbers are "
    "gaussian, and categories binomial or multinomial.",
    "link": "identity, log, logit, probit, cloglog, inverse, sqrt, or power=Q for "
    "mean^Q = b0 + b1 x.",
    "weights": "A column or expression of precisions (1 / variance), binomial trials or class "
    "frequencies.",
    "offset": "Added to the linear predictor, such as 'log(library_size)'.",
    "covariance": "The errors' covariance matrix, or one variance for each row, up to a factor.",
    "variance": "Estimate unequal variances from this formula for their log, such as '~ dose'.",
    "known_scale": "Take the covariance or 1 / weights as exact, and estimate no further factor.",
    "robust": "HC3 standard errors, which hold under unequal variances.",
    "cluster": "A column of labels, such as donors: standard errors that hold when rows with the "
    "same label are correlated.",
    "firth": "Use Firth's fit even without separation. With separation it is automatic.",
    "anova": "Test each term as a whole, after all the terms that do not contain it.",
    "pairwise": "Compare every two levels of this factor, with Tukey's adjustment.",
    "select": "Choose terms stepwise by this criterion: aic or bic.",
    "direction": "Of selection: backward (the default) from all terms, forward or both from the "
    "intercept.",
    "start": "Begin selection from these terms instead, such as 'age + sex'.",
    "keep": "Terms that selection may not drop.",
    "penalty": "Shrink by lasso, ridge or elastic-net. This allows more columns than rows.",
    "l1_ratio": "The lasso's share of an elastic net, 0.5 by default.",
    "lambda_": "The penalty's strength, or min (the default) or 1se to cross-validate it.",
    "folds": "For cross-validation: a count (10 by default), or a column of fold labels.",
    "seed": "For drawing the folds.",
    "threads": "For fitting the folds. The default is every usable core.",
}
PREDICT_PARAMETERS = {
    "data": "A path, frame, dict or array; by default the table that was fitted.",
    "scale": "The mean or probability (response), or the linear predictor (link).",
    "offset": "One for each row, if the model's offset was given as an array.",
    "interval": "For the mean (confidence), or for one new observation (prediction).",
    "level": "Of the interval.",
    "weights": "Each new row's weight in a prediction interval: an expression or an array.",
}
SMOOTH_PARAMETERS = {
    "x": "The predictor. LOESS also takes two columns.",
    "y": "A number for each row.",
    "span": "LOESS: the share of the rows in each local fit, 0.75 by default.",
    "degree": "LOESS: of the local polynomial, 0, 1 or 2 (the default).",
    "robust": "LOESS: refit three times with outliers weighted down.",
    "exact": "LOESS: never interpolate, as is done past 5,000 rows to within 0.001 SD of y.",
    "bandwidth": "Kernel: its SD. By default, the one with the least leave-one-out error.",
}
CORRELATE_PARAMETERS = {
    "x": "A number for each row.",
    "y": "Another. Rows where either is missing are left out.",
    "method": "Spearman's test is Pearson's on average ranks.",
    "alternative": "Whether to look for either sign of r, a positive one or a negative one.",
}
