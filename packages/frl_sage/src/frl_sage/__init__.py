"""A Stackelberg game decides which clients to protect in federated RL."""
