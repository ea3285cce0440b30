//! Made-up phones for the sandbox, as the demo, the tests and the benchmarks use them.
//!
//! The numbers have a real country's shape and may be in service, so they are for the sandbox alone.

use std::{
    fs::File,
    io::{self, BufWriter, Write},
    path::Path,
};

use fanfare_providers::Provider;
use fanfare_reader::Msisdn;

/// About the length of a real FCM token.
const TOKEN_LENGTH: usize = 163;

#[derive(Clone, Copy, Debug)]
pub struct Population {
    pub size: usize,
    /// How many numbers in a row have which devices, repeated to fill the size. Devices are written as
    /// `fcm`, or with the sandbox's token prefix as `huawei:dead`, and joined by `+`.
    pub mix: &'static [(usize, &'static str)],
}

impl Population {
    /// Numbers ascend with their index.
    pub fn number(index: usize) -> Msisdn {
        Msisdn(923_000_000_000 + 11 * index as i64)
    }

    pub fn kind(&self, index: usize) -> &'static str {
        let mut place = index % self.mix.iter().map(|(count, _)| count).sum::<usize>();
        let found =
            self.mix.iter().find(|(count, _)| place.checked_sub(*count).map(|rest| place = rest).is_none());
        found.map_or("", |(_, kind)| kind)
    }

    pub fn devices(&self, index: usize) -> impl Iterator<Item = (Provider, String)> + use<> {
        self.kind(index).split_terminator('+').enumerate().map(move |(nth, device)| {
            let (provider, prefix) = device.split_once(':').unwrap_or((device, "ok"));
            let mut token = format!("{prefix}-{index}-{nth}:");
            token.push_str(&"x".repeat(TOKEN_LENGTH.saturating_sub(token.len())));
            (provider.parse().expect("a mix names providers that exist"), token)
        })
    }

    pub fn write_list(&self, file: &Path) -> io::Result<()> {
        self.write(file, "msisdn", |out, index| writeln!(out, "{}", Self::number(index)))
    }

    pub fn write_devices(&self, file: &Path) -> io::Result<()> {
        self.write(file, "msisdn,provider,token", |out, index| {
            self.devices(index)
                .try_for_each(|(provider, token)| writeln!(out, "{},{provider},{token}", Self::number(index)))
        })
    }

    /// Rows come in no order, as they do in a real export.
    fn write(
        &self,
        file: &Path,
        header: &str,
        rows: impl Fn(&mut dyn Write, usize) -> io::Result<()>,
    ) -> io::Result<()> {
        /// Larger than any size, so its multiples reach every index once.
        const PRIME: usize = 2_654_435_761;
        let mut out = BufWriter::new(File::create(file)?);
        writeln!(out, "{header}")?;
        (0..self.size).try_for_each(|row| rows(&mut out, row * PRIME % self.size))?;
        out.flush()
    }
}
