//! The top's part in Cinder's API: where volumes live, their quotas, and the catalog of types.

pub mod catalog;
pub mod observation;
pub mod quota;
pub mod record;
