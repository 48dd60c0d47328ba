"""Rig, sampled scene, renderer, sensor, file."""
