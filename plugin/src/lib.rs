//! The rules of the top: networks, addresses, placement and access.
