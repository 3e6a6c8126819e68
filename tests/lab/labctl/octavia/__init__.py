"""Stock Octavia in region Central. It is installed, and its image built, on first use."""
