"""`lab up --guests`: a real hypervisor in each pod, an image that boots, and volumes with data."""
