//! Clients for Keystone and the services of pods.
