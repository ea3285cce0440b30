//! Everything that Fanfare knows of one number, for customer care.

use std::{
    collections::{BTreeMap, HashMap},
    fmt,
};

use serde::Serialize;

use crate::{
    Fanfare, Msisdn, Provider, Time,
    audience::device,
    campaign::{CompiledContent, RecipientRow, split_places},
    model::{
        CampaignId, Content, Delivery, DeliveryState, Device, DeviceId, Message, State, TestSend,
        recipient_state,
    },
    rules::opt_out,
    store::Listing,
};

/// How many campaigns, tests and single messages a look-up goes back.
const MOST: usize = 200;

#[derive(Serialize, utoipa::ToSchema)]
pub struct Number {
    pub msisdn: Msisdn,
    pub opted_out_at: Option<Time>,
    /// By app.
    pub devices: BTreeMap<String, Vec<Device>>,
    /// The campaigns that have started with it on their list, newest first.
    pub campaigns: Vec<Involvement>,
    /// The tests of campaigns that were sent to it, newest first.
    pub tests: Vec<Test>,
    /// The single messages to it, newest first and without their text.
    pub messages: Vec<Message>,
}

#[derive(Debug, Serialize, utoipa::ToSchema)]
pub struct Involvement {
    pub campaign: CampaignId,
    pub app: String,
    /// The campaign's title as it is now, filled in for this number.
    pub title: String,
    pub state: Standing,
    pub deliveries: Vec<Sent>,
}

/// What went to one device, when, and with what answer.
#[derive(Debug, Serialize, utoipa::ToSchema)]
pub struct Sent {
    pub device: Option<DeviceId>,
    pub provider: Option<Provider>,
    pub state: Standing,
    pub attempts: u16,
    pub reason: Option<String>,
    pub request_id: Option<String>,
    pub at: Time,
    pub version: i64,
    /// That version of the text as this number got it, if a request was made.
    pub content: Option<Content>,
}

/// The state of a recipient or a delivery. Nobody waits for a campaign that was cancelled or has expired, so
/// those whom it never reached have the campaign's state.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, utoipa::ToSchema)]
#[serde(untagged)]
pub enum Standing {
    Own(DeliveryState),
    NeverSent(State),
}

#[derive(Debug, Serialize, utoipa::ToSchema)]
pub struct Test {
    /// The title of the version that was tested, with … for each personal value.
    pub title: String,
    #[serde(flatten)]
    pub sent: TestSend,
}

type Contents = HashMap<(CampaignId, i64), Content>;

pub async fn look_up(fanfare: &Fanfare, msisdn: Msisdn) -> anyhow::Result<Number> {
    let store = &fanfare.store;
    let mut devices = BTreeMap::new();
    for app in fanfare.config.apps.keys() {
        devices.insert(app.clone(), device::show(fanfare, app, msisdn).await?);
    }
    let listed = store.campaigns_listing(msisdn, MOST).await?;
    let tests = store.test_sends_to(msisdn, MOST).await?;
    let mut ids: Vec<_> = listed.iter().map(|listing| listing.campaign).collect();
    let deliveries = store.history(&ids, msisdn).await?;
    ids.extend(tests.iter().map(|sent| sent.campaign));
    let contents = store.contents(&ids).await?;

    let involvement = |listing: &Listing| {
        let deliveries = deliveries.get(&listing.campaign).map_or(&[][..], Vec::as_slice);
        Involvement::new(msisdn, listing, deliveries, &contents)
    };
    Ok(Number {
        msisdn,
        opted_out_at: opt_out::find(fanfare, msisdn).await?.opted_out_at,
        devices,
        campaigns: listed.iter().map(involvement).collect(),
        tests: tests.into_iter().map(|sent| Test::new(sent, &contents)).collect(),
        messages: store.messages_to(msisdn, MOST).await?,
    })
}

impl Involvement {
    fn new(msisdn: Msisdn, listing: &Listing, deliveries: &[Delivery], contents: &Contents) -> Self {
        let content = |version| contents.get(&(listing.campaign, version));
        let personal = |content: &Content| {
            let row = RecipientRow { msisdn, cells: Some(&listing.cells) };
            CompiledContent::compile(content, Some(&listing.summary.columns))
                .ok()?
                .content_for(content, row)
                .ok()
        };
        let title =
            |content: &Content| personal(content).map_or_else(|| elided(&content.title), |it| it.title);
        let sent = |Delivery { device, outcome, .. }: &Delivery| Sent {
            device: *device,
            provider: outcome.provider,
            state: Standing::new(outcome.state, listing.state),
            attempts: outcome.attempts,
            reason: outcome.reason.as_deref().map(Into::into),
            request_id: outcome.request_id.as_deref().map(Into::into),
            at: outcome.at,
            version: outcome.version,
            content: content(outcome.version).filter(|_| outcome.attempts > 0).and_then(personal),
        };
        Self {
            campaign: listing.campaign,
            app: listing.app.clone(),
            title: content(listing.version).map(title).unwrap_or_default(),
            state: Standing::new(recipient_state(deliveries), listing.state),
            deliveries: deliveries.iter().map(sent).collect(),
        }
    }
}

impl Standing {
    fn new(own: DeliveryState, campaign: State) -> Self {
        match (own, campaign) {
            (DeliveryState::Waiting, State::Cancelled | State::Expired) => Self::NeverSent(campaign),
            _ => Self::Own(own),
        }
    }
}

impl fmt::Display for Standing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Own(state) => state.fmt(f),
            Self::NeverSent(state) => state.fmt(f),
        }
    }
}

impl Test {
    fn new(sent: TestSend, contents: &Contents) -> Self {
        let title = contents.get(&(sent.campaign, sent.version)).map(|content| {
            let translation = sent.language.as_ref().and_then(|language| content.translations.get(language));
            elided(translation.map_or(&content.title, |text| &text.title))
        });
        Self { title: title.unwrap_or_default(), sent }
    }
}

/// For a text whose values are not known.
fn elided(text: &str) -> String {
    split_places(text).flat_map(|(plain, place)| [plain, place.map_or("", |_| "…")]).collect()
}
