//! How many devices there are, how each provider is doing, and the place to upload more.

use askama::Template;
use axum::extract::State;

use super::{
    answer::{Answer, render},
    filters,
    frame::Frame,
};
use crate::{
    audience::device::Counted,
    campaign::health::{self, ProviderHealth},
    web::Web,
};

#[derive(Template)]
#[template(path = "devices.html")]
struct Devices {
    frame: Frame,
    health: Vec<ProviderHealth>,
    counted: Counted,
}

pub async fn show(frame: Frame, State(web): State<Web>) -> Answer {
    let (health, counted) =
        tokio::join!(health::providers(&frame, super::wording), web.count_cache.latest(&frame));
    render(&Devices { frame, health: health?, counted })
}
