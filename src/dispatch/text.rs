//! What a share's recipients are told, as payloads that are right for the second in which they are written.

use std::collections::HashMap;

use fanfare_providers::Payload;

use super::{feed::Feed, queue::numbers};
use crate::{
    Msisdn, Time,
    campaign::{Composer, Row, Script, Stage, share::Entry},
};

pub struct Text {
    script: Script,
    /// Each number's cells, if the text is personal.
    cells: HashMap<Msisdn, String>,
    made_at: Time,
    payloads: Payloads,
}

enum Payloads {
    Same(Payload),
    Personal(Box<Composer>),
}

impl Text {
    pub async fn load(feed: &Feed, entries: &[Entry]) -> anyhow::Result<Self> {
        let (run, store) = (&feed.run, &feed.run.fanfare.store);
        let _timer = run.stopwatch.start(Stage::Read);
        let script = run.script.get_or_try_init(|| run.campaign.script(&run.fanfare)).await?.clone();
        let cells = match script.is_personal() {
            true => store.cells(run.campaign.list_id, &numbers(entries)).await?,
            false => HashMap::new(),
        };
        let made_at = store.now();
        Ok(Self { payloads: Payloads::new(feed, &script, made_at)?, script, cells, made_at })
    }

    /// A payload holds its lifetime, which shortens as the campaign's expiry comes near.
    pub fn refresh(&mut self, feed: &Feed) -> anyhow::Result<()> {
        let now = feed.run.fanfare.store.now();
        if now.0.abs_diff(self.made_at.0) >= 1000 {
            self.payloads = Payloads::new(feed, &self.script, now)?;
            self.made_at = now;
        }
        Ok(())
    }

    pub fn is_personal(&self) -> bool {
        matches!(self.payloads, Payloads::Personal(_))
    }

    pub fn payload(&self, msisdn: Msisdn) -> Result<Payload, String> {
        match &self.payloads {
            Payloads::Same(payload) => Ok(payload.clone()),
            Payloads::Personal(composer) => {
                composer.payload(Row { msisdn, cells: self.cells.get(&msisdn).map(String::as_str) })
            }
        }
    }
}

impl Payloads {
    fn new(feed: &Feed, script: &Script, now: Time) -> anyhow::Result<Self> {
        let composer = Composer::new(script.clone(), &feed.lane.settings, &feed.run.message(now));
        if composer.is_personal() {
            return Ok(Self::Personal(Box::new(composer)));
        }
        // What nobody can be sent is a mistake in the set-up, and must not fail the whole list.
        let payload =
            composer.payload(Row { msisdn: Msisdn(0), cells: None }).inspect_err(|reason| feed.hold(reason));
        payload.map(Self::Same).map_err(anyhow::Error::msg)
    }
}
