"""From a goal and its tables to the views that its fits see. Nothing here fits a model or imports JAX."""
