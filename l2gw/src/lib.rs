//! L2 gateway drivers and the Linux gateway agent.
