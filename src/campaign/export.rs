//! A row for every recipient, in any state of the campaign, a page at a time.

use super::report::find;
use crate::{
    Fanfare, Msisdn, Store,
    installation::{
        Export,
        export::{self, CsvPage},
    },
    model::{CampaignId, DeliveryState, ListId, Outcome, of_number, recipient_state},
};

const PAGE: usize = 2000;
const HEADER: [&str; 8] =
    ["msisdn", "state", "provider", "attempts", "reason", "time", "request_id", "version"];

struct Recipient {
    msisdn: Msisdn,
    state: DeliveryState,
    /// Of several devices, the one that decided the state.
    outcome: Option<Outcome>,
}

/// CSV in order of number.
pub async fn export(fanfare: &Fanfare, id: CampaignId) -> anyhow::Result<Export> {
    let campaign = find(fanfare, id).await?;
    campaign.expect_rows()?;
    let store = fanfare.store.clone();
    let list = campaign.list_id;
    let pages =
        export::pages(|last: &Recipient| last.msisdn, move |after| page(store.clone(), id, list, after));
    let export = Export::csv("campaign.export", &format!("campaign-{id}"), &HEADER, pages, write);
    Ok(export.of(serde_json::json!({"campaign": id})))
}

async fn page(
    store: Store,
    id: CampaignId,
    list: ListId,
    after: Option<Msisdn>,
) -> anyhow::Result<Vec<Recipient>> {
    let numbers = store.recipients_after(list, after.unwrap_or(Msisdn::BEFORE_ALL), PAGE).await?;
    let (Some(&first), Some(&last)) = (numbers.first(), numbers.last()) else { return Ok(Vec::new()) };
    let deliveries = store.deliveries_between(id, first, last).await?;
    let recipient = |msisdn| {
        let deliveries = of_number(&deliveries, msisdn);
        let state = recipient_state(deliveries);
        let outcome =
            deliveries.iter().map(|delivery| &delivery.outcome).find(|outcome| outcome.state == state);
        Recipient { msisdn, state, outcome: outcome.cloned() }
    };
    Ok(numbers.into_iter().map(recipient).collect())
}

fn write(page: &mut CsvPage, Recipient { msisdn, state, outcome }: &Recipient) -> csv::Result<()> {
    let Some(outcome) = outcome else {
        return page.row(*msisdn, &[state.as_ref(), "", "0", "", "", "", ""]);
    };
    let cells = [
        state.as_ref(),
        outcome.provider.map_or("", Into::into),
        &outcome.attempts.to_string(),
        outcome.reason.as_deref().unwrap_or_default(),
        &outcome.at.to_string(),
        outcome.request_id.as_deref().unwrap_or_default(),
        &outcome.version.to_string(),
    ];
    page.row(*msisdn, &cells)
}
