//! Everything that Fanfare knows of one number, for customer care.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::{
    Fanfare, Msisdn, Provider, Time,
    audience::device,
    campaign::{CompiledContent, RecipientRow},
    model::{CampaignId, Content, Delivery, DeliveryState, Device, DeviceId, Message, recipient_state},
    rules::opt_out,
};

/// How many campaigns, and how many single messages, a look-up goes back.
const MOST: usize = 200;

#[derive(Serialize, utoipa::ToSchema)]
pub struct Number {
    pub msisdn: Msisdn,
    pub opted_out_at: Option<Time>,
    /// By app.
    pub devices: BTreeMap<String, Vec<Device>>,
    /// The campaigns that have started with it on their list, newest first.
    pub campaigns: Vec<Involvement>,
    /// The single messages to it, newest first and without their text.
    pub messages: Vec<Message>,
}

#[derive(Debug, Serialize, utoipa::ToSchema)]
pub struct Involvement {
    pub campaign: CampaignId,
    pub app: String,
    /// The campaign's title as it is now.
    pub title: String,
    pub state: DeliveryState,
    pub deliveries: Vec<Sent>,
}

/// What went to one device, when, and with what answer.
#[derive(Debug, Serialize, utoipa::ToSchema)]
pub struct Sent {
    pub device: Option<DeviceId>,
    pub provider: Option<Provider>,
    pub state: DeliveryState,
    pub attempts: u16,
    pub reason: Option<String>,
    pub request_id: Option<String>,
    pub at: Time,
    pub version: i64,
    /// That version of the text as this number got it, if a request was made.
    pub content: Option<Content>,
}

pub async fn look_up(fanfare: &Fanfare, msisdn: Msisdn) -> anyhow::Result<Number> {
    let mut devices = BTreeMap::new();
    for app in fanfare.config.apps.keys() {
        devices.insert(app.clone(), device::show(fanfare, app, msisdn).await?);
    }
    let listed = fanfare.store.campaigns_listing(msisdn, MOST).await?;
    let ids: Vec<_> = listed.iter().map(|listing| listing.campaign).collect();
    let deliveries = fanfare.store.history(&ids, msisdn).await?;
    let contents = fanfare.store.contents(&ids).await?;

    let campaigns = listed.into_iter().map(|listing| {
        let content = |version| contents.get(&(listing.campaign, version));
        let deliveries = deliveries.get(&listing.campaign).map_or(&[][..], Vec::as_slice);
        let personal = |content: &Content| {
            let row = RecipientRow { msisdn, cells: Some(&listing.cells) };
            CompiledContent::compile(content, Some(&listing.summary.columns))
                .ok()?
                .content_for(content, row)
                .ok()
        };
        let sent = |Delivery { device, outcome, .. }: &Delivery| Sent {
            device: *device,
            provider: outcome.provider,
            state: outcome.state,
            attempts: outcome.attempts,
            reason: outcome.reason.as_deref().map(Into::into),
            request_id: outcome.request_id.as_deref().map(Into::into),
            at: outcome.at,
            version: outcome.version,
            content: content(outcome.version).filter(|_| outcome.attempts > 0).and_then(personal),
        };
        Involvement {
            campaign: listing.campaign,
            app: listing.app.clone(),
            title: content(listing.version).map(|content| content.title.clone()).unwrap_or_default(),
            state: recipient_state(deliveries),
            deliveries: deliveries.iter().map(sent).collect(),
        }
    });
    let opted_out_at = opt_out::find(fanfare, msisdn).await?.opted_out_at;
    let messages = fanfare.store.messages_to(msisdn, MOST).await?;
    Ok(Number { msisdn, opted_out_at, devices, messages, campaigns: campaigns.collect() })
}
