from sklearn.linear_model import LinearRegression

from leakguard import auto_mpg, bootstrap_coefficients

cars = auto_mpg()
cars["horsepower²"] = cars["horsepower"] ** 2

for columns in (["horsepower"], ["horsepower", "horsepower²"]):
    print(bootstrap_coefficients(LinearRegression(), cars[columns], cars["mpg"], n_resamples=1000))
