//! The routes under `/sandbox/`, by which another process drives the sandbox.

use std::collections::BTreeMap;

use http::Method;
use serde_json::json;
use strum::VariantArray;

use crate::world::{self, Response, World};
use fanfare_providers::Provider;

pub(crate) fn respond(world: &World, method: &Method, path: &str, body: &[u8]) -> Response {
    let segments: Vec<_> = path.split('/').skip(1).collect();
    let response = match (method.as_str(), &segments[..]) {
        ("GET", ["sandbox", "tally"]) => Some(totals(world)),
        ("PUT", ["sandbox", "faults", provider]) => {
            provider.parse().ok().map(|provider| set_faults(world, provider, body))
        }
        ("POST", ["sandbox", "reset"]) => {
            world.reset();
            Some(world::empty(204))
        }
        ("POST", ["sandbox", "access-token", app]) => access_token(world, app),
        _ => None,
    };
    response.unwrap_or_else(|| world::empty(404))
}

fn totals(world: &World) -> Response {
    let tally = &world.state.lock().tally;
    let totals: BTreeMap<_, _> = Provider::VARIANTS.iter().map(|&p| (p, tally.totals(p))).collect();
    world::json(200, json!(totals).to_string())
}

fn set_faults(world: &World, provider: Provider, body: &[u8]) -> Response {
    match serde_json::from_slice(body) {
        Ok(faults) => {
            world.set_faults(provider, faults);
            world::empty(204)
        }
        Err(error) => world::json(400, json!({"error": error.to_string()}).to_string()),
    }
}

fn access_token(world: &World, name: &str) -> Option<Response> {
    let mut state = world.state.lock();
    let app = state.find_app(|app| app.name == name)?;
    Some(world::json(200, json!({"access_token": state.grant(Provider::Fcm, app)}).to_string()))
}
