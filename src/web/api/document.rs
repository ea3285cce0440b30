//! Builds the API's routes and its OpenAPI document together, so that they cannot differ.

use std::sync::OnceLock;

use axum::http::{Method, StatusCode, header::CONTENT_TYPE};
use utoipa::{
    PartialSchema, ToSchema,
    openapi::{
        Components, Content, Info, OpenApi, OpenApiBuilder, Ref, RefOr, ResponseBuilder, Server,
        path::Operation,
        security::{Http, HttpAuthScheme, SecurityRequirement, SecurityScheme},
    },
};
use utoipa_axum::router::UtoipaMethodRouter;

use super::PREFIX;
use crate::{
    model::Permission,
    web::{Problem, Routes, Rule, Web, problem},
};

const KEY: &str = "key";

#[derive(Default)]
pub struct Api {
    routes: Routes,
    document: Option<OpenApi>,
    section: &'static str,
}

impl Api {
    /// The endpoints, and the document itself, which says nothing of the installation.
    pub fn routes(describe: fn(Self) -> Self) -> Routes {
        // It takes megabytes to build, and most daemons are never asked for it.
        static DOCUMENT: OnceLock<String> = OnceLock::new();
        let write = move || {
            let document = describe(Self::documented()).document;
            serde_json::to_string(&document).expect("the document has string keys only")
        };
        let serve =
            async move || ([(CONTENT_TYPE, "application/json")], DOCUMENT.get_or_init(write).as_str());
        describe(Self::default()).routes.get(&format!("{PREFIX}/openapi.json"), Rule::Public, serve)
    }

    fn documented() -> Self {
        let mut components = Components::new();
        components.schemas.insert(Problem::name().into(), Problem::schema());
        components.add_security_scheme(KEY, SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer)));
        let document = OpenApiBuilder::new()
            .info(Info::new("Fanfare", env!("CARGO_PKG_VERSION")))
            .servers(Some([Server::new(PREFIX)]))
            .components(Some(components))
            .security(Some([SecurityRequirement::new(KEY, None::<&str>)]));
        Self { document: Some(document.build()), ..Self::default() }
    }

    pub fn section(self, section: &'static str, endpoints: fn(Self) -> Self) -> Self {
        endpoints(Self { section, ..self })
    }

    /// Adds the `routes!(handler)` for those who have a permission.
    pub fn needs(self, permission: Permission, endpoint: UtoipaMethodRouter<Web>) -> Self {
        self.add(Rule::Needs(permission), endpoint)
    }

    pub fn add(mut self, rule: Rule, (schemas, mut paths, handler): UtoipaMethodRouter<Web>) -> Self {
        for (path, item) in &mut paths.paths {
            let operations = [
                (Method::GET, &mut item.get),
                (Method::POST, &mut item.post),
                (Method::PUT, &mut item.put),
                (Method::DELETE, &mut item.delete),
            ];
            for (method, operation) in operations {
                let Some(operation) = operation else { continue };
                complete(operation, self.section, rule);
                self.routes = self.routes.add(method, &format!("{PREFIX}{path}"), rule, handler.clone());
            }
        }
        if let Some(document) = &mut self.document {
            document.paths.merge(paths);
            document.components.get_or_insert_default().schemas.extend(schemas);
        }
        self
    }
}

/// Adds what no handler should have to repeat.
fn complete(operation: &mut Operation, section: &str, rule: Rule) {
    operation.tags = Some(vec![section.into()]);
    let who = match rule {
        Rule::Public => None,
        Rule::SignedIn => Some("Needs a signed-in user.".into()),
        Rule::UserWith(permission) => {
            Some(format!("Needs a signed-in user with the permission `{permission}`."))
        }
        Rule::Needs(permission) => Some(format!("Needs the permission `{permission}`.")),
    };
    operation.description =
        Some(Vec::from_iter(operation.description.take().into_iter().chain(who)).join("\n\n"));
    // OpenAPI requires a description of every response.
    for (status, response) in &mut operation.responses.responses {
        if let (Ok(status), RefOr::T(response)) = (status.parse::<StatusCode>(), response) {
            response.description = status.canonical_reason().unwrap_or_default().into();
        }
    }
    let error = ResponseBuilder::new()
        .description("What went wrong")
        .content(problem::MEDIA_TYPE, Content::new(Some(Ref::from_schema_name(Problem::name()))));
    operation.responses.responses.insert("default".into(), error.build().into());
}
