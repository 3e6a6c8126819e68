//! Each project's share of what all projects use, so that a project harms only itself.
//!
//! The HTTP layer and the job runner say whom a task works for, with a [`Usage`]. Whatever is
//! scarce further down, such as the database's connections and the calls to a pod, is handed out
//! by [`Slots`], which read that. [`Pace`] turns the time that a project's requests have taken
//! into a wait for its next one, and costly ones run [`aside`].

mod aside;
mod pace;
mod slots;
mod usage;

pub use aside::{Priority, aside};
pub use pace::Pace;
pub use slots::{Slot, Slots};
pub use usage::Usage;
