"""`trust-dqn train`: fitting the belief and the controllers on simulated rounds."""
