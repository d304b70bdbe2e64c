"""The quoted error beside the three kinds of nested cross-validation."""

from sklearn.linear_model import LinearRegression
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures, StandardScaler

from leakguard import auto_mpg, nested_cv

cars = auto_mpg()
X, y = cars[["horsepower"]].to_numpy(), cars["mpg"].to_numpy()
model = make_pipeline(StandardScaler(), PolynomialFeatures(), LinearRegression())
degrees = {"polynomialfeatures__degree": range(1, 9)}
folds = KFold(5, shuffle=True, random_state=0)

for error in ("squared", "absolute"):
    search = GridSearchCV(model, degrees, cv=folds, scoring=f"neg_mean_{error}_error")
    results = {
        procedure: nested_cv(search, X, y, cv=folds, procedure=procedure)
        for procedure in ("per-fold", "pooled", "ensemble")
    }
    quoted = -results["per-fold"].non_nested
    print(f"Mean {error} error\n  quoted    {quoted:6.2f}")
    for procedure, result in results.items():
        high, low = (-score for score in result.interval)
        print(
            f"  {procedure:10}{-result.mean:6.2f}  {-result.mean / quoted - 1:+.1%}"
            f"  (95% interval {low:.2f} to {high:.2f})"
        )
