import numpy as np
from sklearn.feature_selection import SelectKBest
from sklearn.model_selection import StratifiedKFold, cross_val_score
from sklearn.neighbors import KNeighborsClassifier

rng = np.random.default_rng(0)
genes = rng.normal(size=(50, 5000))  # Pure noise.
has_cancer = rng.permutation(50) < 25

markers = SelectKBest(k=100).fit_transform(genes, has_cancer)

folds = StratifiedKFold(5, shuffle=True, random_state=0)
accuracy = cross_val_score(KNeighborsClassifier(1), markers, has_cancer, cv=folds).mean()
print(f"Accuracy: {accuracy:.0%}")
