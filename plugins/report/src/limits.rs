//! The options that bound how much of the artifacts a report holds.

use serde::Deserialize;

#[derive(Deserialize)]
pub struct Limits {
    // Doubles, since JSON Schema takes 64.0 as an integer.
    part_kib: f64,
    total_kib: f64,
}

/// How much the next part may use, and the option that decides it.
pub struct Limit {
    pub bytes: u64,
    pub option: &'static str,
}

impl Limits {
    /// `used` is how much of the report the artifacts take so far.
    pub fn next_part(&self, used: u64) -> Limit {
        let (part, total) = (self.part_kib as u64 * 1024, self.remaining(used));
        if part <= total.bytes { Limit { bytes: part, option: "part_kib" } } else { total }
    }

    pub fn remaining(&self, used: u64) -> Limit {
        Limit { bytes: (self.total_kib as u64 * 1024).saturating_sub(used), option: "total_kib" }
    }
}
