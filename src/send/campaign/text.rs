//! What a batch's recipients are told, as payloads that are right for the second in which they are written.

use std::collections::HashMap;

use fanfare_providers::Payload;

use super::{lane_run::LaneRun, unclaimed::numbers};
use crate::{
    Msisdn, Time,
    campaign::{CompiledContent, Composer, RecipientRow},
    model::{PendingDelivery, Stage},
    send::pipeline::Misconfigured,
};

pub struct BatchText {
    compiled: CompiledContent,
    /// Each number's cells, as far as the text uses them.
    cells: HashMap<Msisdn, String>,
    made_at: Time,
    payloads: Made,
}

enum Made {
    Same(Payload),
    Personal(Box<Composer>),
}

impl BatchText {
    pub async fn load(lane_run: &LaneRun, entries: &[PendingDelivery]) -> anyhow::Result<Self> {
        let run = &lane_run.run;
        let store = &lane_run.run.fanfare.store;
        let _timer = run.stopwatch.start(Stage::Read);
        let compiled = run.compiled.get_or_try_init(|| run.campaign.compile(&run.fanfare)).await?.clone();
        let cells = match compiled.is_personal() {
            true => store.cells(run.campaign.list_id, &numbers(entries), &compiled.columns()).await?,
            false => HashMap::new(),
        };
        let made_at = store.now();
        Ok(Self { payloads: Made::new(lane_run, &compiled, made_at)?, compiled, cells, made_at })
    }

    /// A payload holds its lifetime, which shortens as the campaign's expiry comes near.
    pub fn refresh(&mut self, lane_run: &LaneRun) -> anyhow::Result<()> {
        let now = lane_run.run.fanfare.store.now();
        if now.0.abs_diff(self.made_at.0) >= 1000 {
            self.payloads = Made::new(lane_run, &self.compiled, now)?;
            self.made_at = now;
        }
        Ok(())
    }

    pub fn is_personal(&self) -> bool {
        matches!(self.payloads, Made::Personal(_))
    }

    pub fn payload(&self, msisdn: Msisdn) -> Result<Payload, String> {
        match &self.payloads {
            Made::Same(payload) => Ok(payload.clone()),
            Made::Personal(composer) => {
                composer.payload(RecipientRow { msisdn, cells: self.cells.get(&msisdn).map(String::as_str) })
            }
        }
    }
}

impl Made {
    fn new(lane_run: &LaneRun, compiled: &CompiledContent, now: Time) -> anyhow::Result<Self> {
        let composer = Composer::new(compiled.clone(), &lane_run.lane.settings, &lane_run.run.message(now));
        if composer.is_personal() {
            return Ok(Self::Personal(Box::new(composer)));
        }
        // What nobody can be sent is a mistake in the set-up, and must not fail the whole list.
        let nobody = RecipientRow { msisdn: Msisdn::BEFORE_ALL, cells: None };
        Ok(Self::Same(composer.payload(nobody).map_err(Misconfigured)?))
    }
}
