from sklearn.linear_model import LinearRegression
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures, StandardScaler

from leakguard import auto_mpg, nested_cv

cars = auto_mpg()
X, y = cars[["horsepower"]], cars["mpg"]

model = make_pipeline(StandardScaler(), PolynomialFeatures(), LinearRegression())
degrees = {"polynomialfeatures__degree": range(1, 9)}
folds = KFold(5, shuffle=True, random_state=0)
search = GridSearchCV(model, degrees, cv=folds, scoring="neg_mean_squared_error")

result = nested_cv(search, X, y, cv=folds)  # Each fold runs its own search.
high, low = (-score for score in result.interval)
print(f"Mean squared error: {-result.mean:.2f} (95% interval {low:.2f} to {high:.2f})")
