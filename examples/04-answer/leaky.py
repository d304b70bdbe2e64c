from data import load_flights
from sklearn.model_selection import train_test_split
from sklearn.tree import DecisionTreeClassifier

flights = load_flights()
flights["is_late"] = flights["minutes_late"] > 15

X, y = flights.drop(columns="is_late"), flights["is_late"]
X_train, X_test, y_train, y_test = train_test_split(X, y, test_size=0.2, random_state=0)

model = DecisionTreeClassifier(max_depth=3, random_state=0).fit(X_train, y_train)
accuracy = model.score(X_test, y_test)
print(f"Accuracy: {accuracy:.1%}")
