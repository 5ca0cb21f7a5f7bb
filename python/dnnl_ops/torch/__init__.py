"""dnnl_ops under PyTorch: a torch.compile backend, and tensors for eager code."""
