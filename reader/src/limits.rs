//! How much a file may hold. The limits stop a wrong or hostile file early, and no real list meets them.

use crate::Unreadable;

const MIB: u64 = 1 << 20;

pub const FILE_BYTES: Limit = Limit(16 << 30, "the file is larger than 16 GiB");
pub const LINES: Limit = Limit(100_000_000, "the file has more than 100,000,000 lines");
pub const ROW_BYTES: Limit = Limit(64 << 10, "the row is longer than 64 KiB");
pub const COLUMNS: Limit = Limit(1000, "the row has more than 1,000 columns");
pub const WORKBOOK_BYTES: Limit = Limit(2048 * MIB, "the workbook is over 2 GiB unpacked; save it as CSV");
/// A workbook's shared text and styles must be held in memory, unlike its rows.
pub const WORKBOOK_TEXT_BYTES: Limit =
    Limit(256 * MIB, "the workbook has over 256 MiB of text; save it as CSV");
/// A cell is held whole before its row can be measured. This leaves room for a full row's markup.
pub const CELL_BYTES: Limit = Limit(MIB, "the workbook has a cell or a tag of over 1 MiB; save it as CSV");
pub const NESTING: Limit = Limit(64, "the workbook's XML is nested over 64 deep; save it as CSV");
pub const WORKBOOK_MEMORY: Limit =
    Limit(512 * MIB, "the workbook needs over 512 MiB of memory to read; save it as CSV");
const PACKING: Limit = Limit(200, "the file unpacks to more than 200 times its size");

/// The most that is allowed, and what to say of more.
pub struct Limit(pub u64, &'static str);

impl Limit {
    pub fn check(&self, amount: u64) -> Result<(), Unreadable> {
        if amount > self.0 { Err(Unreadable::OverLimit(self.1.into())) } else { Ok(()) }
    }

    pub fn check_line(&self, amount: usize, line: u64) -> Result<(), Unreadable> {
        self.check(amount as u64).map_err(|over| Unreadable::OverLimit(format!("line {line}: {over}")))
    }
}

/// Small files may pack as tightly as they like.
pub fn check_packing(packed: u64, unpacked: u64) -> Result<(), Unreadable> {
    if unpacked > 64 * MIB { PACKING.check(unpacked / packed.max(1)) } else { Ok(()) }
}
