"""Trefoil in front of the lab's pods, with an L2 gateway agent in each."""
