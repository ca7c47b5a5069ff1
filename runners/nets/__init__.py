"""What the torch runners share: layers without autodiff, SGD, batches, timing and CUDA graphs."""
