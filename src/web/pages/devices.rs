//! How many devices there are, how each provider is doing, and the place to upload more.

use askama::Template;
use axum::extract::State;

use super::{
    answer::{Answer, render},
    filters,
    frame::Frame,
};
use crate::{
    device::Counted,
    health::{self, ProviderHealth},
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
    let (health, counted) = tokio::join!(health::providers(&frame), web.census.latest(&frame));
    render(&Devices { frame, health: health?, counted })
}
