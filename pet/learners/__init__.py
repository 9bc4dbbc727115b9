"""The learning methods, from a training set to a model. `methods` lists them."""
