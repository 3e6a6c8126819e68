//! WireGuard for a kernel that has none. The protocol is boringtun's; this moves its packets.
//!
//! It is a process of its own, so that packets outlast the agent. It ends when its device is deleted.

mod control;
mod device;
mod socket;

use std::net::SocketAddr;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;
use std::sync::{Arc, mpsc};
use std::{io, thread};

use clap::Args;
pub(super) use control::Control;
use control::READY;
use device::Device;
use nix::unistd::{Gid, Uid, setgid, setgroups, setuid};

use super::{Context, Fault};

const NOBODY: u32 = 65534;

type Job = Box<dyn FnOnce(&Device) -> io::Result<()> + Send>;

/// What the agent starts it with.
#[derive(Args)]
pub struct WireGuard {
    device: String,
    listen: SocketAddr,
    control: PathBuf,
}

pub fn run(WireGuard { device, listen, control }: WireGuard) -> Result<(), Fault> {
    let open = || {
        let device = Device::open(&device, listen)?;
        let listener = control::listen(&control)?;
        become_nobody().context("give up root")?;
        Ok::<_, Fault>((Arc::new(device), listener))
    };
    let (device, listener) = open().inspect_err(|fault| println!("{fault}"))?;
    println!("{READY}");

    let jobs: [Job; 4] = [
        Box::new(Device::keep_sending),
        Box::new(Device::keep_receiving),
        Box::new(Device::keep_time),
        Box::new(move |device| control::serve(&listener, device)),
    ];
    let (ended, first_end) = mpsc::channel();
    for job in jobs {
        let (device, ended) = (device.clone(), ended.clone());
        thread::spawn(move || ended.send(catch_unwind(AssertUnwindSafe(|| job(&device)))));
    }
    match first_end.recv() {
        Ok(Ok(outcome)) => outcome.context("run WireGuard"),
        _ => Err(Fault("WireGuard has failed".into())),
    }
}

/// It reads packets from anybody, and needs nothing more than what it has open.
fn become_nobody() -> io::Result<()> {
    rustix::thread::set_name(c"trefoil-wg")?;
    std::env::set_current_dir("/")?;
    setgroups(&[])?;
    setgid(Gid::from_raw(NOBODY))?;
    Ok(setuid(Uid::from_raw(NOBODY))?)
}
