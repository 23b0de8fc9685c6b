"""A second, unlike solver: least squares in B-splines. It corrects a trained network, or starts from nothing."""
