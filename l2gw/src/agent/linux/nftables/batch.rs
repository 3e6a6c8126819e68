//! Changes to the sets of many tables in few transactions, since each walks over all the tables.

use std::{io, mem};

use nix::libc;

use super::{CREATE, Channel, Requests, Table, bound, message_type};

/// So many fit one datagram.
const KEYS_AT_ONCE: usize = 500;

/// The changes are made in order, and some may be made before [`Self::commit`].
pub(in super::super) struct Batch<'a> {
    channel: &'a Channel,
    requests: Requests,
    keys: usize,
}

impl<'a> Batch<'a> {
    pub(in super::super) fn on(channel: &'a Channel) -> Self {
        Self { channel, requests: Requests::default(), keys: 0 }
    }

    /// Puts the key in the set or takes it out, whether or not it is there.
    pub(in super::super) fn set_presence(
        &mut self,
        table: &Table,
        set: &str,
        key: &[u8],
        present: bool,
    ) -> io::Result<()> {
        if self.keys == 0 {
            bound(&mut self.requests, libc::NFNL_MSG_BATCH_BEGIN);
        }
        let (header, listing) = (table.header(), table.listing(set, &[key]));
        self.requests.push(message_type(libc::NFT_MSG_NEWSETELEM), CREATE, &header, &listing);
        if !present {
            self.requests.push(message_type(libc::NFT_MSG_DELSETELEM), 0, &header, &listing);
        }
        self.keys += 1;
        if self.keys == KEYS_AT_ONCE { self.commit() } else { Ok(()) }
    }

    pub(in super::super) fn commit(&mut self) -> io::Result<()> {
        if mem::take(&mut self.keys) == 0 {
            return Ok(());
        }
        bound(&mut self.requests, libc::NFNL_MSG_BATCH_END);
        self.channel.ask(&mem::take(&mut self.requests), |_, _| {})
    }
}
