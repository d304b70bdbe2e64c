from data import load_cars

from leakguard import missing_at_random

for column in missing_at_random(load_cars()):
    print(column)
