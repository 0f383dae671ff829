"""From images and a compute budget to a Pareto front of trained classifiers."""
