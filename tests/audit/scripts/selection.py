import numpy as np
import optuna
from sklearn.linear_model import LogisticRegression, LogisticRegressionCV
from sklearn.metrics import accuracy_score, f1_score
from sklearn.model_selection import GridSearchCV, cross_val_score, train_test_split
from sklearn.naive_bayes import GaussianNB
from sklearn.tree import DecisionTreeClassifier
from tables import noise

X, y = noise(100, 20)
X_train, X_test, y_train, y_test = train_test_split(X, y, test_size=0.33, stratify=y)


def tree(seed):
    return DecisionTreeClassifier(max_features=1, random_state=seed)


def best_so_far():
    best = 0
    for seed in range(20):
        accuracy = tree(seed).fit(X_train, y_train).score(X_test, y_test)
        if accuracy > best:  # LG203 chance
            best = accuracy
    print(best)


def best_of_a_dict_by_cv():
    scores = {seed: cross_val_score(tree(seed), X, y, cv=3).mean() for seed in range(20)}
    print(max(scores.values()))  # LG203 chance


def threshold():
    chances = GaussianNB().fit(X_train, y_train).predict_proba(X_test)[:, 1]
    cuts = np.linspace(0.1, 0.9, 9)
    best = cuts[np.argmax([f1_score(y_test, chances > cut) for cut in cuts])]  # LG203
    print(accuracy_score(y_test, chances > best))  # harmless


def luckiest_split():
    scores = []
    for seed in range(30):
        X_train, X_test, y_train, y_test = train_test_split(X, y, random_state=seed)
        scores.append(GaussianNB().fit(X_train, y_train).score(X_test, y_test))
    print(max(scores))  # LG203 chance


def optimiser():
    def objective(trial):
        return tree(trial.suggest_int("seed", 0, 999)).fit(X_train, y_train).score(X_test, y_test)

    study = optuna.create_study(direction="maximize", sampler=optuna.samplers.RandomSampler(seed=1))
    study.optimize(objective, n_trials=20)  # LG203 chance
    print(study.best_value)


def top_of_the_table():
    search = GridSearchCV(tree(0), {"random_state": range(20)}, cv=3).fit(X, y)  # LG201 chance
    print(max(search.cv_results_["mean_test_score"]))


def self_tuning_model():
    penalty = LogisticRegressionCV(Cs=3, cv=3).fit(X, y).C_  # LG202
    print(cross_val_score(LogisticRegression(C=float(np.mean(penalty))), X, y).mean())  # harmless


def tuned_on_the_training_rows():
    search = GridSearchCV(tree(0), {"max_depth": [1, 3]}, cv=3).fit(X_train, y_train)
    print(search.best_score_)
    print(search.score(X_test, y_test))  # clean


best_so_far()
best_of_a_dict_by_cv()
threshold()
luckiest_split()
optimiser()
top_of_the_table()
self_tuning_model()
tuned_on_the_training_rows()
