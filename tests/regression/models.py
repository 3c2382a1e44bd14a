"""One model of each kind, on one small table."""

import numpy as np
import polars as pl

rng = np.random.default_rng(5)
x, group = rng.uniform(1, 5, 90), rng.choice(["wt", "KO", "$\\het{$"], 90)
TABLE = pl.DataFrame(
    {
        "x": x,
        "NKX2-1": rng.normal(size=90),
        "group": group,
        "dose": rng.choice([1, 5, 10], 90),
        "y": x + (group == "KO") + rng.gamma(2, x / 4),
        "count": rng.negative_binomial(3, 3 / (3 + x**2)),
        "status": np.where(x + rng.logistic(size=90) > 3, "ill", "well"),
        "kind": np.array(["B", "NK", "T"])[np.digitize(x + rng.logistic(size=90), [2, 4])],
    }
)
MODELS = {
    "linear": ("y ~ poly(x, 2) * group", {"weights": "1 / x"}),
    "means": ("y ~ factor(dose)", {"robust": True}),
    "intercept": ("y ~ 1", {}),
    "aliased": ("y ~ x + I(2 * x) + scale(NKX2-1)", {}),
    "variances": ("y ~ log(x)", {"variance": "~ x + group"}),
    "covariance": ("y ~ x", {"covariance": np.eye(90) + 0.5}),
    "power": ("y ~ x", {"family": "gamma", "link": "power=1/3"}),
    "negbin": ("count ~ group", {"family": "negbin", "offset": "log(x)"}),
    "logistic": ("status ~ x", {}),
    "firth": ("I(x > 3) ~ x", {}),
    "multinomial": ("kind ~ x + group", {}),
    "stepwise": ("y ~ x + NKX2-1 + dose", {"select": "bic"}),
    "mixed": ("y ~ x + (x | dose) + (1 | group:kind)", {"weights": "1 / x", "anova": True}),
    "clustered": ("y ~ group * status", {"cluster": "count", "pairwise": "group"}),
    "lasso": ("y ~ x + NKX2-1 + group", {"penalty": "lasso", "folds": 3}),
    "ridge classes": ("kind ~ x + NKX2-1", {"penalty": "ridge", "lambda_": 0.1}),
}
