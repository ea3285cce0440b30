//! Builds the API's routes and its OpenAPI document together, so that they cannot differ.

use std::sync::OnceLock;

use axum::http::{Method, StatusCode, header::CONTENT_TYPE};
use serde_json::{Value, json};
use utoipa::{
    PartialSchema, ToSchema,
    openapi::{
        Components, Content, Info, OpenApi, OpenApiBuilder, Ref, RefOr, ResponseBuilder, Server,
        path::Operation,
        security::{Http, HttpAuthScheme, SecurityRequirement, SecurityScheme},
    },
};
use utoipa_axum::router::UtoipaMethodRouter;

use super::{PREFIX, tidy::tidy};
use crate::{
    jobs::{Job, Record},
    model::Permission,
    web::{Problem, Routes, Rule, Web, problem},
};

const KEY: &str = "key";

#[derive(Default)]
pub struct Api {
    routes: Routes,
    document: Option<OpenApi>,
    section: &'static str,
    /// The name of the schema of each kind of job's output.
    job_outputs: Vec<(&'static str, String)>,
}

impl Api {
    /// The endpoints, and the document itself, which says nothing of the installation.
    pub fn routes(describe: fn(Self) -> Self) -> Routes {
        // It takes megabytes to build, and most daemons are never asked for it.
        static DOCUMENT: OnceLock<String> = OnceLock::new();
        let write = move || {
            let Self { document, job_outputs, .. } = describe(Self::documented());
            let mut document = json!(document);
            tidy(&mut document);
            document["components"]["schemas"][&*Record::name()]["properties"]["output"] =
                any_output(&job_outputs);
            document.to_string()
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

    /// Documents the output of a kind of job.
    pub fn job_output<J: Job<Output: ToSchema>>(mut self) -> Self {
        if let Some(document) = &mut self.document {
            let name = J::Output::name().into_owned();
            let mut schemas = vec![(name.clone(), J::Output::schema())];
            J::Output::schemas(&mut schemas);
            document.components.get_or_insert_default().schemas.extend(schemas);
            self.job_outputs.push((J::KIND, name));
        }
        self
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

/// The schema of a job's `output`, which the model cannot state because the kinds are defined above it.
fn any_output(outputs: &[(&str, String)]) -> Value {
    let mut description =
        "Null until the job is `done`, and if a command ran it. Otherwise, by `kind`:\n".to_owned();
    let mut schemas = Vec::new();
    for (kind, name) in outputs {
        description += &format!("\n- `{kind}`: `{name}`");
        schemas.push(json!(Ref::from_schema_name(name)));
    }
    schemas.push(json!({"type": "null"}));
    json!({"description": description + "\n- any other: null", "anyOf": schemas})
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
