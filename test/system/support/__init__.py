"""What the system tests share: frames, wires, commands, sites and reference models."""
