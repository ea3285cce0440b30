//! A row for every recipient, in any state of the campaign, a page at a time.

use bytes::Bytes;
use futures::Stream;

use super::{
    CampaignId, Fate,
    delivery::{Outcome, of_number, recipient_state},
    report::find,
};
use crate::{
    Fanfare, Msisdn, Store,
    export::{self, Chunk},
    import::ListId,
};

const PAGE: usize = 2000;
const HEADER: [&str; 8] =
    ["msisdn", "state", "provider", "attempts", "reason", "time", "request_id", "version"];

struct Recipient {
    msisdn: Msisdn,
    state: Fate,
    /// Of several devices, the one that decided the state.
    outcome: Option<Outcome>,
}

/// CSV in order of number.
pub async fn export(
    fanfare: &Fanfare,
    id: CampaignId,
) -> anyhow::Result<impl Stream<Item = anyhow::Result<Bytes>> + use<>> {
    let campaign = find(fanfare, id).await?;
    campaign.expect_rows()?;
    let (store, list) = (fanfare.store.clone(), campaign.list_id);
    let pages =
        export::pages(|last: &Recipient| last.msisdn, move |after| page(store.clone(), id, list, after));
    Ok(export::csv(&HEADER, pages, write))
}

async fn page(
    store: Store,
    id: CampaignId,
    list: ListId,
    after: Option<Msisdn>,
) -> anyhow::Result<Vec<Recipient>> {
    let numbers = store.recipients_after(list, after.unwrap_or(Msisdn(0)), PAGE).await?;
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

fn write(chunk: &mut Chunk, Recipient { msisdn, state, outcome }: &Recipient) -> csv::Result<()> {
    let Some(outcome) = outcome else {
        return chunk.row(*msisdn, &[state.as_ref(), "", "0", "", "", "", ""]);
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
    chunk.row(*msisdn, &cells)
}
