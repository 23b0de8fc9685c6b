"""Time to an accuracy, against other PINN libraries."""
