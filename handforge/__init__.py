"""What the generator, the trainer and an application share. No TensorFlow, no renderer."""
