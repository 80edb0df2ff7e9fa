"""A linear model with a smooth loss and an elastic-net penalty: derivatives and duality gap."""
