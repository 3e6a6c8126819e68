//! Transmit checksum offload, as `ethtool -K DEVICE tx` sets it. Route netlink has no word for it.
//!
//! Open vSwitch's userspace datapath takes frames as they are, so they must arrive checksummed.

use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixDatagram;

use nix::errno::Errno;
use nix::libc;

const ETHTOOL_GTXCSUM: u32 = 0x16;
const ETHTOOL_STXCSUM: u32 = 0x17;

/// Reaches the devices of the network namespace in which it was opened.
pub(super) struct ChecksumOffload(UnixDatagram);

#[repr(C)]
struct EthtoolValue {
    command: u32,
    data: u32,
}

impl ChecksumOffload {
    pub(super) fn open() -> io::Result<Self> {
        UnixDatagram::unbound().map(Self)
    }

    pub(super) fn is_on(&self, device: &str) -> io::Result<bool> {
        Ok(self.ethtool(device, ETHTOOL_GTXCSUM)? != 0)
    }

    pub(super) fn turn_off(&self, device: &str) -> io::Result<()> {
        self.ethtool(device, ETHTOOL_STXCSUM).map(drop)
    }

    #[allow(unsafe_code, reason = "an ioctl that no crate in the workspace wraps")]
    fn ethtool(&self, device: &str, command: u32) -> io::Result<u32> {
        let mut value = EthtoolValue { command, data: 0 };
        let mut request = libc::ifreq {
            ifr_name: [0; libc::IFNAMSIZ],
            ifr_ifru: libc::__c_anonymous_ifr_ifru { ifru_data: (&raw mut value).cast() },
        };
        for (slot, byte) in request.ifr_name[..libc::IFNAMSIZ - 1].iter_mut().zip(device.bytes()) {
            *slot = byte as libc::c_char;
        }
        // SAFETY: both commands take a `struct ethtool_value`, and it outlives the call.
        let status =
            unsafe { libc::ioctl(self.0.as_raw_fd(), libc::SIOCETHTOOL as _, &mut request) };
        Errno::result(status)?;
        Ok(value.data)
    }
}
