"""How accurate a trained model is on new inputs, from few labels."""
