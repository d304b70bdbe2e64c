import numpy as np
import pandas as pd
from scipy.stats import zscore
from sklearn.cluster import KMeans
from sklearn.decomposition import PCA
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.feature_selection import SelectKBest, chi2
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import accuracy_score, classification_report, mean_squared_error
from sklearn.model_selection import cross_val_score, train_test_split
from sklearn.naive_bayes import GaussianNB, MultinomialNB
from sklearn.neighbors import LocalOutlierFactor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier
from tables import noise, noise_table, signal_table


def label_mean_by_group():
    df = noise_table()
    df["rate"] = df.groupby("town")["y"].transform("mean")  # LG103
    print(cross_val_score(GaussianNB(), df[["x0", "rate"]], df.y).mean())  # chance


def label_mean_through_a_map():
    df = noise_table()
    rates = df.groupby("town").y.mean().to_dict()  # LG103
    df["rate"] = df.town.map(rates)
    train, test = train_test_split(df, test_size=0.25, random_state=0)
    model = LogisticRegression().fit(train[["rate"]], train.y)
    print(accuracy_score(test.y, model.predict(test[["rate"]])))  # chance


def gaps_filled_by_class():
    df = noise_table()
    df["x0"] = df.x0.mask(df.x1 > -0.5)
    df["x0"] = df.x0.fillna(df.groupby("y").x0.transform("mean"))  # LG103
    model = DecisionTreeClassifier(random_state=0)
    print(cross_val_score(model, df[["x0"]], df.y).mean())  # chance


def gaps_filled_with_each_class_median():
    df = noise_table()
    df["x0"] = df.x0.mask(df.x1 > -0.5)
    df.loc[(df.y == 0) & df.x0.isna(), "x0"] = -0.1  # LG103
    df.loc[(df.y == 1) & df.x0.isna(), "x0"] = 0.1
    print(cross_val_score(DecisionTreeClassifier(), df[["x0"]], df.y).mean())  # chance


def correlation_filter():
    df = noise_table(150, 400)
    strength = df.corr()["y"].abs().drop("y")  # LG103
    X = df[strength.nlargest(25).index]
    print(cross_val_score(GaussianNB(), X, df.y).mean())  # chance


def correlation_filter_in_numpy():
    X, y = noise(150, 400)
    strength = np.abs(np.corrcoef(X.T, y)[-1, :-1])  # LG103
    print(cross_val_score(GaussianNB(), X[:, np.argsort(strength)[-25:]], y).mean())  # chance


def words_chosen_on_all_texts():
    rng = np.random.default_rng(0)
    texts = [" ".join(f"w{n}" for n in rng.integers(600, size=40)) for _ in range(200)]
    y = noise()[1]
    X = TfidfVectorizer().fit_transform(texts)  # LG101
    X = SelectKBest(chi2, k=80).fit_transform(X, y)  # LG103
    X_train, X_test, y_train, y_test = train_test_split(X, y, stratify=y)
    predicted = MultinomialNB().fit(X_train, y_train).predict(X_test)
    print(classification_report(y_test, predicted))  # chance


def fills_and_scales_in_place():
    df = signal_table()
    df.fillna({"c": df.c.median()}, inplace=True)  # LG102
    for column in "ab":
        df[column] = (df[column] - df[column].min()) / df[column].std()  # LG102
    X = pd.get_dummies(df.drop(columns=["y", "amount"]))
    print(cross_val_score(LogisticRegression(), X, df.y, scoring="roc_auc").mean())  # harmless


def outliers_dropped():
    df = signal_table()
    df = df[np.abs(zscore(df.a)) < 2.5]  # LG102
    X = PCA(2).fit_transform(df[["a", "b"]])  # LG101
    X_train, X_test, y_train, y_test = train_test_split(X, df.y, random_state=0)
    print(LogisticRegression().fit(X_train, y_train).score(X_test, y_test))  # harmless


def clusters_and_outliers_read_back():
    df = signal_table()
    detector = LocalOutlierFactor().fit(df[["a", "b"]])  # LG101
    df = df[detector.negative_outlier_factor_ > -1.3].copy()
    df["cluster"] = KMeans(4, n_init=1).fit(df[["a", "b"]]).labels_  # LG101
    print(cross_val_score(GaussianNB(), df[["a", "b", "cluster"]], df.y).mean())  # harmless


def refit_on_the_test_rows():
    df = signal_table()
    X_train, X_test, y_train, y_test = train_test_split(df[["a", "b"]], df.amount)
    X_train = StandardScaler().fit_transform(X_train)
    X_test = StandardScaler().fit_transform(X_test)  # LG104
    predicted = LinearRegression().fit(X_train, y_train).predict(X_test)
    print(np.sqrt(mean_squared_error(y_test, predicted)))  # harmless


def statistic_that_is_only_shown():
    df = signal_table()
    print(df.a.mean(), df.describe())
    model = make_pipeline(StandardScaler(), LogisticRegression())
    print(cross_val_score(model, np.log(df[["a", "b"]].abs()), df.y).mean())  # clean


label_mean_by_group()
label_mean_through_a_map()
gaps_filled_by_class()
gaps_filled_with_each_class_median()
correlation_filter()
correlation_filter_in_numpy()
words_chosen_on_all_texts()
fills_and_scales_in_place()
outliers_dropped()
clusters_and_outliers_read_back()
refit_on_the_test_rows()
statistic_that_is_only_shown()
