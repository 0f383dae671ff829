"""Using delivered models: predicting, evaluating, exporting and timing them."""
