"""Views: inputs as vectors that owe nothing to the model under test."""
