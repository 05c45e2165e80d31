//! Assembles records by hand, without the crate's encoder or constants, so that encoder and
//! decoder cannot share a mistake.

use perfev_record::{Endian, Layout, ParseError, RawRecord, Record};
use proptest::test_runner::{Config, RngSeed};

pub const BOTH: [Endian; 2] = [Endian::Little, Endian::Big];

pub fn seeded(cases: u32) -> Config {
    Config {
        cases,
        rng_seed: RngSeed::Fixed(0x7065_7266),
        failure_persistence: None,
        ..Config::default()
    }
}

#[derive(Clone)]
pub struct Bytes {
    pub bytes: Vec<u8>,
    endian: Endian,
}

impl Bytes {
    pub fn new(endian: Endian) -> Self {
        Self {
            bytes: Vec::new(),
            endian,
        }
    }

    pub fn raw(mut self, bytes: &[u8]) -> Self {
        self.bytes.extend(bytes);
        self
    }

    pub fn ints(mut self, width: usize, values: &[u64]) -> Self {
        for value in values {
            match self.endian {
                Endian::Little => self.bytes.extend(&value.to_le_bytes()[..width]),
                Endian::Big => self.bytes.extend(&value.to_be_bytes()[8 - width..]),
            }
        }
        self
    }

    pub fn u16s(self, values: &[u64]) -> Self {
        self.ints(2, values)
    }

    pub fn u32s(self, values: &[u64]) -> Self {
        self.ints(4, values)
    }

    pub fn u64s(self, values: &[u64]) -> Self {
        self.ints(8, values)
    }

    /// A word of C bitfields, given in declaration order as width and value.
    pub fn bitfields(self, fields: &[(u32, u64)]) -> Self {
        let (mut word, mut used) = (0, 0);
        for &(width, value) in fields {
            word |= match self.endian {
                Endian::Little => value << used,
                Endian::Big => value << (64 - used - width),
            };
            used += width;
        }
        self.u64s(&[word])
    }

    /// These bytes as the body of a record.
    pub fn record(self, kind: u64, misc: u64) -> Vec<u8> {
        let size = 8 + self.bytes.len() as u64;
        Self::new(self.endian)
            .u32s(&[kind])
            .u16s(&[misc, size])
            .raw(&self.bytes)
            .bytes
    }

    pub fn sample(self) -> Vec<u8> {
        self.record(9, 2)
    }
}

#[derive(Clone, Copy, Default)]
pub struct Attr {
    pub period: u64,
    pub freq: bool,
    pub sample_type: u64,
    pub read_format: u64,
    pub sample_id_all: bool,
    pub branch_sample_type: u64,
    pub regs_user: u64,
    pub regs_intr: u64,
}

impl Attr {
    pub fn sampling(sample_type: u64) -> Self {
        Self {
            sample_type,
            ..Self::default()
        }
    }

    pub fn bytes(self, endian: Endian) -> Vec<u8> {
        let flags = [
            (10, 0),
            (1, self.freq.into()),
            (7, 0),
            (1, self.sample_id_all.into()),
        ];
        Bytes::new(endian)
            .u32s(&[1, 104])
            .u64s(&[2, self.period, self.sample_type, self.read_format])
            .bitfields(&flags)
            .u64s(&[
                0,
                0,
                0,
                self.branch_sample_type,
                self.regs_user,
                0,
                self.regs_intr,
            ])
            .bytes
    }

    pub fn layout(self, endian: Endian) -> Layout {
        Layout::from_attr(&self.bytes(endian), endian).unwrap()
    }
}

pub fn parse<'a>(layout: &'a Layout, bytes: &'a [u8]) -> Result<Record<'a>, ParseError> {
    layout.parse(RawRecord::new(bytes, layout.endian())?)
}

/// The view inside the given variant of a record that must parse.
macro_rules! view {
    ($variant:ident, $layout:expr, $bytes:expr) => {
        match $crate::support::parse(&$layout, &$bytes).unwrap() {
            perfev_record::Record::$variant(view) => view,
            other => panic!("decoded as {other:?}"),
        }
    };
}
pub(crate) use view;

/// The record cut to `len` bytes, with a header that agrees.
pub fn shortened(record: &[u8], len: usize, endian: Endian) -> Vec<u8> {
    let mut cut = record[..len].to_vec();
    cut[6..8].copy_from_slice(&endian.u16_bytes(len as u16));
    cut
}
