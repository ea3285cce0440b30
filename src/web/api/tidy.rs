//! Mends what utoipa writes in a way that generators of clients cannot use.

use serde_json::{Value, json};
use utoipa::openapi::Ref;

pub fn tidy(document: &mut Value) {
    name_type_arguments(&mut document["components"]["schemas"]);
    for operation in members(&mut document["paths"]).flat_map(members) {
        if let Some(body) = operation.get_mut("requestBody") {
            describe_files(body);
            require_optional_body(body);
        }
        members(&mut operation["responses"]).for_each(describe_files);
    }
}

fn members(object: &mut Value) -> impl Iterator<Item = &mut Value> {
    object.as_object_mut().into_iter().flat_map(|object| object.values_mut())
}

/// `Page_Job` holds a copy of `Job`, which a generator takes for another type, or gives up on.
fn name_type_arguments(schemas: &mut Value) {
    let named = schemas.clone();
    for (name, generic) in schemas.as_object_mut().into_iter().flatten() {
        if let Some((_, argument)) = name.split_once('_')
            && let Some(copy) = named.get(argument)
        {
            replace(generic, copy, &json!(Ref::from_schema_name(argument)));
        }
    }
}

fn replace(value: &mut Value, old: &Value, new: &Value) {
    match value {
        _ if value == old => *value = new.clone(),
        Value::Array(items) => items.iter_mut().for_each(|item| replace(item, old, new)),
        _ => members(value).for_each(|member| replace(member, old, new)),
    }
}

/// A generator passes over content that has no schema.
fn describe_files(body: &mut Value) {
    if let Some(csv) = body.pointer_mut("/content/text~1csv") {
        csv["schema"] = json!({"type": "string"});
    }
    if let Some(bytes) = body.pointer_mut("/content/application~1octet-stream") {
        bytes["schema"] = json!({"type": "string", "format": "binary"});
        body["required"] = true.into();
    }
}

/// utoipa calls such a body nullable. Generated clients then send `null`, or JSON's content type with no body,
/// and both are refused.
fn require_optional_body(body: &mut Value) {
    if let Some(schema) = body.pointer_mut("/content/application~1json/schema")
        && let Some([object, null]) = schema["oneOf"].as_array().map(Vec::as_slice)
        && null["type"] == "null"
    {
        *schema = object.clone();
        body["required"] = true.into();
        body["description"] = "`{}` gives the defaults. So does no body, without a content type.".into();
    }
}
