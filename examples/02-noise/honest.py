import numpy as np
from sklearn.feature_selection import SelectKBest
from sklearn.model_selection import StratifiedKFold, cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline

rng = np.random.default_rng(0)
genes = rng.normal(size=(50, 5000))  # Pure noise.
has_cancer = rng.permutation(50) < 25

model = make_pipeline(SelectKBest(k=100), KNeighborsClassifier(1))

folds = StratifiedKFold(5, shuffle=True, random_state=0)
accuracy = cross_val_score(model, genes, has_cancer, cv=folds).mean()
print(f"Accuracy: {accuracy:.0%}")
