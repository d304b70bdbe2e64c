from data import load_visits
from sklearn.model_selection import KFold, cross_val_score
from sklearn.neighbors import KNeighborsClassifier

visits = load_visits()
print(f"{len(visits)} visits by {visits.groupby('patient').ngroups} patients")
X, y = visits.drop(columns=["patient", "sick"]), visits["sick"]

folds = KFold(5, shuffle=True, random_state=0)
accuracy = cross_val_score(KNeighborsClassifier(3), X, y, cv=folds).mean()
print(f"Accuracy: {accuracy:.0%}")
