"""From a Hydra job to a trained and tested network."""
