//! What lets an operator follow one request: its id, and the log lines that carry it.
//!
//! The id belongs to the task. The HTTP layer and the job runner set it; the job table, the pods'
//! clients and the log read it. So no signature in between has to know of it, but whoever spawns a
//! task for a request has to pass it on with [`RequestId::scope`].

mod log;
mod request_id;

pub use log::{AUDIT, LogFormat, start_logging};
pub use request_id::RequestId;
