from data import load_visits
from sklearn.model_selection import GroupKFold, cross_val_score
from sklearn.neighbors import KNeighborsClassifier

visits = load_visits()
print(f"{len(visits)} visits by {visits.groupby('patient').ngroups} patients")
X, y = visits.drop(columns=["patient", "sick"]), visits["sick"]

folds, patients = GroupKFold(5), visits["patient"]
accuracy = cross_val_score(KNeighborsClassifier(3), X, y, cv=folds, groups=patients).mean()
print(f"Accuracy: {accuracy:.0%}")
