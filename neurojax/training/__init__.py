"""The one training loop: optimiser, batches, sharding and checkpoints."""
