"""The rigged hand, the pretrained models, and the script that builds the rig."""
