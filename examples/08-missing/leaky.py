from data import load_cars
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import KFold, cross_val_score

cars = load_cars()
X, y = cars.drop(columns="mpg"), cars["mpg"]
X = X.fillna(X.mean())

folds = KFold(5, shuffle=True, random_state=0)
r2 = cross_val_score(LinearRegression(), X, y, cv=folds).mean()
print(f"R²: {r2:.3f}")
