"""Fits the rig and the sensor model to real labelled frames."""
