from scipy import stats
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures, StandardScaler

from leakguard import auto_mpg

cars = auto_mpg()
X, y = cars[["horsepower"]], cars["mpg"]

model = make_pipeline(StandardScaler(), PolynomialFeatures(), LinearRegression())
degrees = {"polynomialfeatures__degree": range(1, 9)}
folds = KFold(5, shuffle=True, random_state=0)
search = GridSearchCV(model, degrees, cv=folds, scoring="neg_mean_squared_error").fit(X, y)

errors = -cross_val_score(search.best_estimator_, X, y, cv=folds, scoring="neg_mean_squared_error")
low, high = stats.t.interval(0.95, len(errors) - 1, errors.mean(), stats.sem(errors))
print(f"Degree {search.best_params_['polynomialfeatures__degree']} is best.")
print(f"Mean squared error: {errors.mean():.2f} (95% interval {low:.2f} to {high:.2f})")
