"""The store, the oracles and the loop."""
