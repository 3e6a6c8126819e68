//! Holds calls and their answers to the OpenAPI description.
//!
//! It is stricter than JSON Schema in one way: an object may have no attribute that is not described.

use serde_json::{Map, Value, json};

use crate::harness::Reply;

pub(super) struct Description(pub(super) Value);

impl Description {
    /// `path` starts after `/admin`. Returns the operation's id.
    #[track_caller]
    pub(super) fn check(&self, method: &str, path: &str, sent: &Value, reply: &Reply) -> &str {
        let (path, query) = path.split_once('?').unwrap_or((path, ""));
        let operation = &self.item(path)[method.to_lowercase()];
        let id = operation["operationId"].as_str().expect("the operation is not described");
        let responses = &operation["responses"];
        let response = responses.get(reply.status.to_string()).unwrap_or(&responses["default"]);
        let kind = reply.headers.get("content-type").map(|kind| kind.to_str().unwrap());
        let mut checks = Vec::new();
        match kind.and_then(|kind| kind.split(';').next()) {
            Some(kind) => checks.push((&self.resolve(response)["content"][kind], &reply.body)),
            None => assert!(response["content"].is_null(), "{id} answered without a body"),
        }
        if reply.status == 200 {
            checks.extend(operation.get("requestBody").map(|it| (&it["content"][JSON], sent)));
            for (name, _) in url::form_urlencoded::parse(query.as_bytes()) {
                let mut described = operation["parameters"].as_array().into_iter().flatten();
                assert!(described.any(|it| self.resolve(it)["name"] == *name), "{id} takes {name}");
            }
        }
        for (content, value) in checks {
            self.fits(&content["schema"], value)
                .unwrap_or_else(|why| panic!("{id}: {why}: {value}"));
        }
        id
    }

    fn item(&self, path: &str) -> &Value {
        let paths = self.0["paths"].as_object().unwrap();
        let is_for = |template: &str| {
            let (wanted, found) = (template.split('/'), path.split('/'));
            wanted.clone().count() == found.clone().count()
                && wanted.zip(found).all(|(wanted, found)| wanted == "{id}" || wanted == found)
        };
        let templated =
            || paths.iter().find(|(template, _)| is_for(template)).map(|(_, item)| item);
        paths.get(path).or_else(templated).unwrap_or_else(|| panic!("{path} is not described"))
    }

    fn resolve<'a>(&'a self, part: &'a Value) -> &'a Value {
        part["$ref"].as_str().map_or(part, |to| self.0.pointer(&to[1..]).expect(to))
    }

    pub(super) fn fits(&self, schema: &Value, value: &Value) -> Result<(), String> {
        let schema = self.resolve(schema).as_object().ok_or("it is not described")?;
        for (keyword, rule) in schema {
            let mut choices =
                rule.as_array().map_or(std::slice::from_ref(rule), Vec::as_slice).iter();
            let mut attributes = value.as_object().into_iter().flatten();
            let holds = match keyword.as_str() {
                "description" | "default" | "propertyNames" | "uniqueItems" => true,
                "minimum" => value.as_f64().is_none_or(|number| number >= rule.as_f64().unwrap()),
                "minItems" | "maxItems" => value.as_array().is_none_or(|items| rule == items.len()),
                "additionalProperties" if rule == false => true,
                "allOf" => {
                    // Together, since each alone would not describe all attributes.
                    let parts = choices.flat_map(|part| {
                        self.resolve(part)["properties"].as_object().unwrap().clone()
                    });
                    self.fits(&json!({"properties": Map::from_iter(parts)}), value)
                        .map(|()| true)?
                }
                "type" => choices.any(|name| name == type_of(value)),
                "enum" => choices.any(|choice| choice == value),
                "anyOf" | "oneOf" => choices.any(|choice| self.fits(choice, value).is_ok()),
                "format" if rule == "uuid" => {
                    value.as_str().is_none_or(|text| text.parse::<uuid::Uuid>().is_ok())
                }
                "format" => true,
                "required" => {
                    value.is_null()
                        || choices.all(|name| value.get(name.as_str().unwrap()).is_some())
                }
                "items" => {
                    let mut items = value.as_array().into_iter().flatten();
                    items.try_for_each(|item| self.fits(rule, item)).map(|()| true)?
                }
                "properties" | "additionalProperties" => {
                    let fits = |(name, value): (&String, &Value)| {
                        let schema = if keyword == "properties" { &rule[name] } else { rule };
                        self.fits(schema, value).map_err(|why| format!("{name}: {why}"))
                    };
                    attributes.try_for_each(fits).map(|()| true)?
                }
                _ => panic!("this check does not know {keyword}: {rule}"),
            };
            if !holds {
                return Err(format!("{value} breaks {keyword}: {rule}"));
            }
        }
        Ok(())
    }
}

const JSON: &str = "application/json";

fn type_of(value: &Value) -> &'static str {
    match value {
        Value::Null => "null",
        Value::Bool(_) => "boolean",
        Value::Number(number) if number.is_f64() => "number",
        Value::Number(_) => "integer",
        Value::String(_) => "string",
        Value::Array(_) => "array",
        Value::Object(_) => "object",
    }
}
