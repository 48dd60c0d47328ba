"""Colour pictures of named gestures: their definitions, framing and surroundings."""
