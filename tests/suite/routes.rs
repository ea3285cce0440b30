//! Every route, against every kind of caller.

use std::collections::{BTreeMap, BTreeSet};

use fanfare::{
    model::{Role, Scope},
    web,
};
use reqwest::{Method, Response, StatusCode};
use serde_json::Value;
use strum::VariantArray;

use crate::harness::{Db, Site};

/// Who is let in where. It is written out apart from the routes, so that a new route fails until somebody
/// has decided here. Keys count only under `/api/`.
const DOORS: &str = include_str!("routes.txt");

fn doors() -> BTreeMap<String, BTreeSet<&'static str>> {
    let mut doors = BTreeMap::new();
    for paragraph in DOORS.split("\n\n") {
        let (callers, routes) = paragraph.split_once('\n').unwrap();
        for route in routes.lines() {
            assert_eq!(doors.insert(route.trim().into(), callers.split(' ').collect()), None, "{route}");
        }
    }
    doors
}

fn is_turned_away(response: &Response) -> bool {
    let headers = response.headers();
    let is_sent_to_sign_in = headers.get("location").is_some_and(|to| to == "/sign-in");
    matches!(response.status(), StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN)
        || is_sent_to_sign_in && !headers.contains_key("set-cookie")
}

#[tokio::test]
async fn every_route_admits_exactly_whom_it_should() {
    let routes = web::routes();
    let mut doors = doors();
    let site = Site::new(Db::Sqlite);
    let server = site.serve().await;
    let mut callers =
        vec![("stranger".into(), server.stranger()), ("stranger".into(), server.bearer("wrong"))];
    for &role in Role::VARIANTS {
        callers.push((role.to_string(), server.user(role.into(), role).await));
    }
    for &scope in Scope::VARIANTS {
        callers.push((format!("key:{scope}"), server.key(scope).await));
    }

    let mut routes: Vec<_> = routes.table().iter().collect();
    routes.sort_by_key(|route| route.path == "/sign-out");
    for web::Route { method, path, .. } in routes {
        let admitted = doors.remove(&format!("{method} {path}"));
        let admitted = admitted.unwrap_or_else(|| panic!("routes.txt lacks {method} {path}"));
        let example: Vec<_> =
            path.split('/').map(|part| if part.starts_with('{') { "0" } else { part }).collect();
        let is_api = path.starts_with("/api/");
        for (name, client) in &callers {
            let response = client.request(method.clone(), &example.join("/")).send().await.unwrap();
            let is_nobody = name == "stranger" || name.starts_with("key:") && !is_api;
            let expected = match () {
                () if admitted.contains("anybody") || !is_nobody && admitted.contains(name.as_str()) => None,
                () if !is_nobody => Some(StatusCode::FORBIDDEN),
                () if is_api => Some(StatusCode::UNAUTHORIZED),
                () => Some(StatusCode::SEE_OTHER),
            };
            let status = response.status();
            assert_eq!(is_turned_away(&response).then_some(status), expected, "{name}: {method} {path}");
            assert_ne!(status, StatusCode::INTERNAL_SERVER_ERROR, "{name}: {method} {path}");
        }
    }
    assert_eq!(doors, BTreeMap::new(), "these are not served");
}

#[tokio::test]
async fn the_openapi_document_describes_every_endpoint() {
    let site = Site::new(Db::Sqlite);
    let document = site.serve().await.stranger().call("GET /openapi.json").await;

    let routes = web::routes();
    let mut ids = BTreeSet::new();
    for web::Route { method, path, .. } in routes.table() {
        let Some(path) = path.strip_prefix("/api/v1").filter(|path| *path != "/openapi.json") else {
            continue;
        };
        let operation = &document["paths"][path][method.as_str().to_lowercase()];
        assert!(operation["summary"].is_string(), "{method} {path}");
        assert!(operation["responses"].as_object().unwrap().values().all(|it| it["description"].is_string()));
        assert!(ids.insert(operation["operationId"].as_str().unwrap()), "{method} {path}");
        let parameters = operation["parameters"].as_array().into_iter().flatten();
        assert_eq!(parameters.filter(|it| it["in"] == "path").count(), path.matches('{').count(), "{path}");
        assert!(method != Method::PUT || operation["requestBody"] != Value::Null, "{path}");
    }
    for rest in document.to_string().split("\"$ref\":\"#").skip(1) {
        let reference = rest.split('"').next().unwrap();
        assert!(document.pointer(reference).is_some(), "{reference}");
    }
}
