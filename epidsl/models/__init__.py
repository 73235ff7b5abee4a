"""One file for each family of models, and the combinators that make models from models."""
