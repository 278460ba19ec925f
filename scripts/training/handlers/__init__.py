"""The trainer's handlers. They stand side by side in the config, and none attaches another."""
