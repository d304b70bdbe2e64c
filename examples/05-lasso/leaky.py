from sklearn.datasets import make_regression
from sklearn.linear_model import Lasso
from sklearn.model_selection import GridSearchCV, KFold

X, y = make_regression(60, 100, n_informative=10, noise=100, random_state=0)

penalties = {"alpha": [3, 4, 6, 8, 12, 16, 24, 32, 48]}
folds = KFold(5, shuffle=True, random_state=1)
search = GridSearchCV(Lasso(), penalties, cv=folds, scoring="neg_mean_absolute_error").fit(X, y)

error = -search.best_score_
print(f"The best penalty is {search.best_params_['alpha']}. Mean absolute error: {error:.1f}")
