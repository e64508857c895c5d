"""Batches as a user's own project makes them: its transforms, collate function, sampler, workers and hooks."""
