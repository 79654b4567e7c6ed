"""Private federated learning across hospitals."""
