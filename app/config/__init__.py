"""The settings: their schema, composing them, and overrides."""
