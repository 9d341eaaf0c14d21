"""Which images make each batch, where they lie, and the state that a checkpoint keeps."""
