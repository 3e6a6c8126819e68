//! The Admin API's types, for the server, the commands and the OpenAPI description.

mod adoption;
mod connection;
mod gateway;
mod job;
mod moves;
mod name;
mod network;
mod pod;

pub use adoption::*;
pub use connection::*;
pub use gateway::*;
pub use job::*;
pub use moves::*;
pub use name::Name;
pub use network::*;
pub use pod::*;

/// What a body holds under a key. A list's key is that with an `s`.
pub trait Enveloped {
    const KEY: &str;
}

macro_rules! envelopes {
    ($($key:literal: $($type:ty),+;)*) => {
        $($(impl Enveloped for $type { const KEY: &str = $key; })+)*
    };
}

envelopes! {
    "abandoned": Losses;
    "adoption": Adoption, NewAdoption;
    "counterpart": Counterpart, NewCounterpart;
    "evacuation": Evacuation;
    "job": Job, NewJob;
    "l2_connection": Connection;
    "l2_gateway": Gateway, GatewayChange;
    "l2_remote_connection": RemoteConnection;
    "l2_remote_mac": RemoteMac;
    "link": Link, LinkChoice;
    "move": Move, NewMove;
    "names": Names;
    "network": Network, NetworkSummary;
    "pod": Pod, PodChange;
    "pod_binding": Binding, BindingKey;
    "pod_choice": PodChoice, BootQuestion;
    "router": Router, RouterChange;
    "routing": Routing, RoutingChange;
    "schema": JobSchema;
    "status": GatewayStatus;
}
