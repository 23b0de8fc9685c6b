"""Any `torch.nn.Module` as a network: traced once into a graph, and lowered to steps where it can be."""
