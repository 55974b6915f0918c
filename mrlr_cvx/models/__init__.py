"""The classifiers, in scikit-learn's style."""
