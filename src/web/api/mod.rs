//! `/api/v1`. Each handler reads its request, calls an operation, and answers with what that returned.
//!
//! A handler's `#[utoipa::path]` gives its method and path to both the router and the OpenAPI document,
//! and its doc comment is what the document says of it.

mod access;
mod campaigns;
mod control;
mod devices;
mod document;
mod jobs;
mod lists;
mod messages;
mod preview;
mod request;
mod rules;
mod tidy;

use self::document::Api;
use super::Routes;
use crate::{
    campaign::{CampaignReport, CampaignView},
    model::Remedy,
};

const PREFIX: &str = "/api/v1";

pub fn routes() -> Routes {
    Api::routes(|api| {
        api.section("Campaigns", campaigns::endpoints)
            .section("Control", control::endpoints)
            .section("Lists", lists::endpoints)
            .section("Devices", devices::endpoints)
            .section("Messages", messages::endpoints)
            .section("Rules", rules::endpoints)
            .section("Jobs", jobs::endpoints)
            .section("Access", access::endpoints)
    })
}

pub fn owns(path: &str) -> bool {
    path.starts_with("/api/")
}

pub fn wording(remedy: &Remedy) -> String {
    match remedy {
        Remedy::Set { field, advice } => format!("{advice} with `{field}`"),
        Remedy::ResumeAll => format!("`POST {PREFIX}/campaigns/resume` lifts that"),
        Remedy::AcceptRefusals(id) => {
            format!("go on with `accept_refusals` in `POST {PREFIX}/campaigns/{id}/resume`")
        }
    }
}

fn view(report: &CampaignReport) -> CampaignView {
    CampaignView::new(report, wording)
}
