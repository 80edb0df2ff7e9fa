"""One matrix interface over every storage. Centring and weights are implicit."""
