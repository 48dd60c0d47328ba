"""Colour pictures: what is drawn once, around the light that a back end computes."""
