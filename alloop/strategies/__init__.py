"""Ways to choose inputs, one module a family."""
