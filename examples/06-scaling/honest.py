from sklearn.compose import make_column_transformer
from sklearn.model_selection import KFold, cross_val_score
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from leakguard import auto_mpg

cars = auto_mpg()
prepare = make_column_transformer(
    (StandardScaler(), ["horsepower", "weight", "acceleration"]),
    (OneHotEncoder(sparse_output=False, handle_unknown="ignore"), ["origin", "cylinders"]),
)
model = make_pipeline(prepare, KNeighborsRegressor(10))

folds = KFold(5, shuffle=True, random_state=0)
r2 = cross_val_score(model, cars.drop(columns="mpg"), cars["mpg"], cv=folds).mean()
print(f"R²: {r2:.3f}")
