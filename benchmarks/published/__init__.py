"""Public benchmark problems, each as a user would state it. None knows its solution.

They are from PINNacle (Hao and others), jaxpi (Wang and others), and Raissi, Perdikaris and Karniadakis.
"""
