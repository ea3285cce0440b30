//! The back office: pages that are rendered here, and that call the same operations as the API.
//!
//! A form posts to its handler, which redirects if the operation worked and shows the form again if it was
//! refused. The script adds three things. It asks again for a page that has `data-refresh`, posts a form
//! that has `data-preview` as it is typed, and in both cases swaps in the parts marked `data-live`.

mod account;
mod answer;
mod assets;
mod audit;
mod campaign;
mod chart;
pub mod detour;
mod devices;
mod filters;
pub mod flash;
mod form;
mod frame;
mod import_form;
mod jobs;
mod keys;
mod numbers;
mod paging;
mod rules;
mod today;
mod uploads;
mod users;

pub use self::answer::explain;
use self::campaign::{control, schedule, write};
use super::{Routes, Rule};
use crate::model::{Permission, Remedy};

const VIEW: Rule = Rule::Needs(Permission::View);
const OPERATE: Rule = Rule::Needs(Permission::Operate);
const ADMINISTER: Rule = Rule::Needs(Permission::Administer);

pub fn routes() -> Routes {
    entrance().merge(campaigns()).merge(audience()).merge(administration())
}

fn entrance() -> Routes {
    Routes::new()
        .get("/assets/fanfare.css", Rule::Public, assets::style)
        .get("/assets/fanfare.js", Rule::Public, assets::script)
        .get("/assets/icon.svg", Rule::Public, assets::icon)
        .get("/sign-in", Rule::Public, account::sign_in_form)
        .post("/sign-in", Rule::Public, account::sign_in)
        .post("/sign-out", Rule::SignedIn, account::sign_out)
        .get("/account", Rule::SignedIn, account::show)
        .post("/account", Rule::SignedIn, account::change_password)
        .get("/", VIEW, today::show)
        .post("/pause-all", OPERATE, today::pause_all)
        .post("/resume-all", OPERATE, today::resume_all)
}

fn campaigns() -> Routes {
    Routes::new()
        .get("/campaigns", VIEW, campaign::all)
        .get("/campaigns/new", OPERATE, write::new)
        .get("/lists/{id}", OPERATE, write::compose)
        .post("/lists/{id}", OPERATE, write::create)
        .post("/lists/{id}/preview", OPERATE, write::preview)
        .get("/campaigns/{id}", VIEW, campaign::show)
        .get("/campaigns/{id}/edit", OPERATE, write::revise)
        .post("/campaigns/{id}/edit", OPERATE, write::edit)
        .post("/campaigns/{id}/test", OPERATE, control::test)
        .get("/campaigns/{id}/schedule", OPERATE, schedule::form)
        .get("/campaigns/{id}/review", OPERATE, schedule::review)
        .post("/campaigns/{id}/schedule", OPERATE, schedule::confirm)
        .post("/campaigns/{id}/approve", OPERATE, control::approve)
        .post("/campaigns/{id}/unschedule", OPERATE, control::unschedule)
        .post("/campaigns/{id}/rate", OPERATE, control::set_rate)
        .post("/campaigns/{id}/pause", OPERATE, control::pause)
        .post("/campaigns/{id}/resume", OPERATE, control::resume)
        .post("/campaigns/{id}/cancel", OPERATE, control::cancel)
        .post("/campaigns/{id}/retry", OPERATE, control::retry)
        .post("/campaigns/{id}/send-rest", OPERATE, control::send_rest)
        .post("/campaigns/{id}/clone", OPERATE, control::copy)
}

/// Numbers and devices, and the files and jobs that bring them in.
fn audience() -> Routes {
    Routes::new()
        .get("/numbers", VIEW, numbers::form)
        .post("/numbers", VIEW, numbers::look_up)
        .post("/numbers/opt-out", OPERATE, numbers::set_opt_out)
        .get("/opt-outs", VIEW, rules::opt_outs)
        .get("/devices", VIEW, devices::show)
        .get("/uploads/{id}/{purpose}", OPERATE, uploads::read)
        .post("/uploads/{id}/{purpose}/preview", OPERATE, uploads::read)
        .post("/uploads/{id}/{purpose}", OPERATE, uploads::import)
        .post("/uploads/{id}/abandon", OPERATE, uploads::abandon)
        .get("/jobs", VIEW, jobs::all)
        .get("/jobs/{id}", VIEW, jobs::show)
        .post("/jobs/{id}/cancel", OPERATE, jobs::cancel)
        .post("/jobs/{id}/retry", OPERATE, jobs::retry)
}

fn administration() -> Routes {
    Routes::new()
        .get("/users", ADMINISTER, users::all)
        .post("/users", ADMINISTER, users::add)
        .post("/users/{name}/role", ADMINISTER, users::set_role)
        .post("/users/{name}/password", ADMINISTER, users::set_password)
        .post("/users/{name}/sign-out", ADMINISTER, users::sign_out)
        .post("/users/{name}/remove", ADMINISTER, users::remove)
        .get("/keys", ADMINISTER, keys::all)
        .post("/keys", ADMINISTER, keys::add)
        .post("/keys/{name}/revoke", ADMINISTER, keys::revoke)
        .get("/test-phones", ADMINISTER, rules::test_phones)
        .post("/test-phones", ADMINISTER, rules::set_test_phone)
        .get("/audit", ADMINISTER, audit::show)
}

pub fn wording(remedy: &Remedy) -> String {
    match remedy {
        // A form shows this beside the field.
        Remedy::Set { advice, .. } => advice.clone(),
        Remedy::ResumeAll => "the button “Resume everything” lifts that".into(),
        Remedy::AcceptRefusals(_) => "press Resume on the campaign’s page and tick the box".into(),
    }
}
