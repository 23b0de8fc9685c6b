"""The first choice on a GPU: Python that writes the whole network as one kernel in PTX, the GPU's assembly language."""
