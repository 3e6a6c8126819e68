//! Simulated Keystone and pods.
