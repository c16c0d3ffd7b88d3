"""Aggregation, seeding, metrics, result files and plotting for federated experiments."""
