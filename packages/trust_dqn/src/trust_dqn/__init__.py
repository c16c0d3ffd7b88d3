"""A trust-aware DQN aggregator defends federated image training."""
