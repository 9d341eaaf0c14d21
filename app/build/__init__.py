"""From the config to the data, the network and the Trainer."""
