from sklearn.preprocessing import OneHotEncoder

from leakguard import auto_mpg

engines = auto_mpg()[["cylinders"]]
known, new = engines.query("cylinders != 5"), engines.query("cylinders == 5")

print("Fitted on all cars:", OneHotEncoder().fit(engines).transform(new).toarray()[0])
try:
    OneHotEncoder().fit(known).transform(new)
except ValueError as error:
    print("Fitted on the known cars:", error)
tolerant = OneHotEncoder(handle_unknown="ignore").fit(known)
print("Told to ignore new kinds:", tolerant.transform(new).toarray()[0])
