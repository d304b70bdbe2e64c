from data import load_prices
from sklearn.model_selection import KFold, cross_val_score
from sklearn.neighbors import KNeighborsClassifier

prices = load_prices()
prices["week_mean"] = prices["price"].rolling(7).mean()
prices["change"] = prices["price"].shift(-7) - prices["price"]
prices = prices.dropna()
X, y = prices[["day", "price", "week_mean"]], prices["change"] > 0

folds = KFold(5, shuffle=True, random_state=0)
accuracy = cross_val_score(KNeighborsClassifier(3), X, y, cv=folds).mean()
print(f"Up or down in 7 days? Accuracy: {accuracy:.0%}")
