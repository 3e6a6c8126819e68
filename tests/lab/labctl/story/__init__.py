"""The end-to-end story: tenants use region Central, and real packets cross between real pods.

A scenario is a function that takes a `Stage`. `runner.SCENARIOS` lists them.
"""
