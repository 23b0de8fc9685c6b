"""Networks, the layers between them and the physics, and a trained model."""
