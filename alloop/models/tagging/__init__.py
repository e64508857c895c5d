"""Models for spans: a conditional random field over the pieces of a text, with or without a pretrained encoder."""
