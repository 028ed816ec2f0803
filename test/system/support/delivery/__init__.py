"""Seeded stories of a deployment, and the oracle that says where each frame may go."""
