"""A small Flower app that the trust strategy defends."""
