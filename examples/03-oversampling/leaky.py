import numpy as np
import pandas as pd
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import train_test_split

rng = np.random.default_rng(0)
patients = pd.DataFrame(rng.random((1000, 5)), columns=list("abcde"))  # Pure noise.
patients["sick"] = rng.random(1000) < 0.1

healthy, sick = patients[~patients.sick], patients[patients.sick]
balanced = pd.concat([healthy, sick.sample(len(healthy), replace=True, random_state=0)])
train, test = train_test_split(balanced, test_size=0.2, random_state=0)

model = RandomForestClassifier(30, random_state=0).fit(train.drop(columns="sick"), train.sick)
auc = roc_auc_score(test.sick, model.predict_proba(test.drop(columns="sick"))[:, 1])
print(f"AUC: {auc:.3f}")
