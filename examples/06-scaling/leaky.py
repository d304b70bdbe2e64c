import numpy as np
from sklearn.model_selection import KFold, cross_val_score
from sklearn.neighbors import KNeighborsRegressor
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from leakguard import auto_mpg

cars = auto_mpg()
sizes = cars[["horsepower", "weight", "acceleration"]]
centred = sizes - sizes.mean()
scaled = StandardScaler(with_mean=False).fit_transform(centred)
kinds = OneHotEncoder(sparse_output=False).fit_transform(cars[["origin", "cylinders"]])
X = np.hstack([scaled, kinds])

folds = KFold(5, shuffle=True, random_state=0)
r2 = cross_val_score(KNeighborsRegressor(10), X, cars["mpg"], cv=folds).mean()
print(f"R²: {r2:.3f}")
