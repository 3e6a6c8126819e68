//! A rule, as the expressions that the kernel runs from left to right. Each works on one register.

use nix::libc::{self, NFT_REG_1, NFT_REG_VERDICT};

use super::super::channel::Attributes;

/// The comment names the rule when it is read back.
pub(in super::super) struct Rule {
    pub(super) comment: String,
    pub(super) expressions: Attributes,
}

/// What a rule can look at. Headers are addressed by offset and length, in bytes.
#[derive(Clone, Copy)]
pub(in super::super) enum Field {
    Meta(libc::c_int),
    Ethernet(i32, i32),
    Network(i32, i32),
    Transport(i32, i32),
}

fn with() -> Attributes {
    Attributes::default()
}

pub(super) fn value(bytes: &[u8]) -> Attributes {
    with().bytes(1, bytes)
}

pub(super) fn verdict(code: i32, chain: Option<&str>) -> Attributes {
    let code = with().number(1, code);
    with().nested(2, &chain.into_iter().fold(code, |code, chain| code.text(2, chain)))
}

impl Rule {
    pub(in super::super) fn named(comment: impl Into<String>) -> Self {
        Self { comment: comment.into(), expressions: with() }
    }

    pub(in super::super) fn is(self, field: Field, bytes: &[u8]) -> Self {
        self.load(field).compare(libc::NFT_CMP_EQ, bytes)
    }

    pub(in super::super) fn differs(self, field: Field, bytes: &[u8]) -> Self {
        self.load(field).compare(libc::NFT_CMP_NEQ, bytes)
    }

    pub(in super::super) fn between(self, field: Field, least: &[u8], most: &[u8]) -> Self {
        self.load(field).compare(libc::NFT_CMP_GTE, least).compare(libc::NFT_CMP_LTE, most)
    }

    pub(in super::super) fn has_bits(self, field: Field, bits: &[u8]) -> Self {
        let registers = with().number(1, NFT_REG_1).number(2, NFT_REG_1);
        let mask = registers.number(3, bits.len() as i32).nested(4, &value(bits));
        let masked = mask.nested(5, &value(&vec![0; bits.len()]));
        self.load(field).then("bitwise", masked).compare(libc::NFT_CMP_EQ, bits)
    }

    pub(in super::super) fn among(self, field: Field, set: &str) -> Self {
        self.load(field).then("lookup", lookup(set))
    }

    /// Looks two short fields up together. Each takes a quarter of the register.
    pub(in super::super) fn pair_among(self, first: Field, second: Field, set: &str) -> Self {
        self.load(first).load_into(libc::NFT_REG32_01, second).then("lookup", lookup(set))
    }

    /// Goes on only for packets beyond this rate, with a second's worth of slack.
    pub(in super::super) fn exceeds(self, per_second: u32) -> Self {
        let rate = with().bytes(1, &u64::from(per_second).to_be_bytes());
        let rate = rate.bytes(2, &1u64.to_be_bytes()).bytes(3, &per_second.to_be_bytes());
        self.then("limit", rate.number(4, libc::NFT_LIMIT_PKTS).number(5, libc::NFT_LIMIT_F_INV))
    }

    pub(in super::super) fn count(self) -> Self {
        self.then("counter", with())
    }

    pub(in super::super) fn add_to(self, field: Field, set: &str) -> Self {
        let addition = with().text(1, set).number(3, libc::NFT_DYNSET_OP_ADD);
        self.load(field).then("dynset", addition.number(4, NFT_REG_1))
    }

    /// Takes the verdict that the map has for the field, if any.
    pub(in super::super) fn dispatch(self, field: Field, map: &str) -> Self {
        self.load(field).then("lookup", lookup(map).number(3, NFT_REG_VERDICT))
    }

    pub(in super::super) fn forward_to(self, device: u32) -> Self {
        let index = with().number(1, NFT_REG_1).nested(2, &value(&device.to_ne_bytes()));
        self.then("immediate", index).then("fwd", with().number(1, NFT_REG_1))
    }

    pub(in super::super) fn mark(self, mark: u32) -> Self {
        let loaded = with().number(1, NFT_REG_1).nested(2, &value(&mark.to_ne_bytes()));
        let stored = with().number(2, libc::NFT_META_MARK).number(3, NFT_REG_1);
        self.then("immediate", loaded).then("meta", stored)
    }

    pub(in super::super) fn discard(self) -> Self {
        self.decide(libc::NF_DROP)
    }

    /// Leaves the packet to whatever else filters it.
    pub(in super::super) fn pass(self) -> Self {
        self.decide(libc::NF_ACCEPT)
    }

    fn decide(self, code: i32) -> Self {
        self.then("immediate", with().number(1, NFT_REG_VERDICT).nested(2, &verdict(code, None)))
    }

    fn load(self, field: Field) -> Self {
        self.load_into(NFT_REG_1, field)
    }

    fn load_into(self, register: i32, field: Field) -> Self {
        let into = with().number(1, register);
        let (base, offset, length) = match field {
            Field::Meta(key) => return self.then("meta", into.number(2, key)),
            Field::Ethernet(offset, length) => (libc::NFT_PAYLOAD_LL_HEADER, offset, length),
            Field::Network(offset, length) => (libc::NFT_PAYLOAD_NETWORK_HEADER, offset, length),
            Field::Transport(offset, length) => {
                (libc::NFT_PAYLOAD_TRANSPORT_HEADER, offset, length)
            }
        };
        self.then("payload", into.number(2, base).number(3, offset).number(4, length))
    }

    fn compare(self, operator: i32, bytes: &[u8]) -> Self {
        self.then("cmp", with().number(1, NFT_REG_1).number(2, operator).nested(3, &value(bytes)))
    }

    fn then(mut self, name: &str, data: Attributes) -> Self {
        self.expressions = self.expressions.nested(1, &with().text(1, name).nested(2, &data));
        self
    }
}

fn lookup(set: &str) -> Attributes {
    with().text(1, set).number(2, NFT_REG_1)
}
