from data import load_cars
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import KFold, cross_val_score
from sklearn.pipeline import make_pipeline

cars = load_cars()
X, y = cars.drop(columns="mpg"), cars["mpg"]
model = make_pipeline(SimpleImputer(strategy="mean"), LinearRegression())

folds = KFold(5, shuffle=True, random_state=0)
r2 = cross_val_score(model, X, y, cv=folds).mean()
print(f"R²: {r2:.3f}")
