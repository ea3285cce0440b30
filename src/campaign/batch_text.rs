//! What a batch's recipients are told, as payloads that are right for the second in which they are written.

use std::{collections::HashMap, time::Duration};

use fanfare_providers::{Message, Payload, Settings};

use super::{CompiledContent, Composer, RecipientRow};
use crate::{
    Fanfare, Msisdn, Time,
    model::{Campaign, Misconfigured, PendingDelivery, Status, numbers_of},
};

const GOOD_FOR: Duration = Duration::from_secs(1);

pub struct BatchText {
    recipe: Recipe,
    /// Each number's cells, as far as the text uses them.
    cells: HashMap<Msisdn, String>,
    made_at: Time,
    payloads: Payloads,
}

/// All that goes into the payloads, apart from the time.
struct Recipe {
    compiled: CompiledContent,
    settings: Settings,
    message: Message,
    status: Status,
}

enum Payloads {
    Same(Payload),
    Personal(Box<Composer>),
}

impl BatchText {
    pub async fn load(
        fanfare: &Fanfare,
        campaign: &Campaign,
        compiled: &CompiledContent,
        settings: &Settings,
        entries: &[PendingDelivery],
    ) -> anyhow::Result<Self> {
        let cells = match compiled.is_personal() {
            true => fanfare.store.cells(campaign.list_id, &numbers_of(entries), &compiled.columns()).await?,
            false => HashMap::new(),
        };
        let made_at = fanfare.store.now();
        let recipe = Recipe {
            compiled: compiled.clone(),
            settings: settings.clone(),
            message: campaign.message(&fanfare.config, made_at)?,
            status: campaign.status.clone(),
        };
        Ok(Self { payloads: recipe.make(made_at)?, recipe, cells, made_at })
    }

    /// A payload holds its lifetime, which shortens as the campaign's expiry comes near.
    pub fn refresh(&mut self, now: Time) -> Result<(), Misconfigured> {
        if now.since(self.made_at).max(self.made_at.since(now)) >= GOOD_FOR {
            self.payloads = self.recipe.make(now)?;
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
                composer.payload(RecipientRow { msisdn, cells: self.cells.get(&msisdn).map(String::as_str) })
            }
        }
    }
}

impl Recipe {
    fn make(&self, now: Time) -> Result<Payloads, Misconfigured> {
        let lifetime = self.status.lifetime(self.message.lifetime, now + GOOD_FOR);
        let message = Message { sent_at: now.into(), lifetime, ..self.message.clone() };
        let composer = Composer::new(self.compiled.clone(), &self.settings, &message);
        if composer.is_personal() {
            return Ok(Payloads::Personal(Box::new(composer)));
        }
        // What nobody can be sent is a mistake in the set-up, and must not fail the whole list.
        let nobody = RecipientRow { msisdn: Msisdn::BEFORE_ALL, cells: None };
        Ok(Payloads::Same(composer.payload(nobody).map_err(Misconfigured)?))
    }
}
