//! CustomResourceDefinitions: which are accepted, and the kinds that they add.

use serde_json::{Value, json};

use super::meta::is_dns_label;
use super::schema::Schema;
use crate::clock::Clock;
use crate::json::{entries, fill, items, put, text};
use crate::server::failure::{Failure, Outcome, Problems};
use crate::server::kind::{Converter, Kind, Model};
use crate::server::store::Store;

/// String formats that the real server checks and this one cannot. Both ignore unknown ones.
const UNCHECKED_FORMATS: [&str; 20] = [
    "bsonobjectid",
    "cidr",
    "creditcard",
    "datetime",
    "duration",
    "email",
    "hexcolor",
    "hostname",
    "isbn",
    "isbn10",
    "isbn13",
    "k8s-long-name",
    "k8s-short-name",
    "mac",
    "rgbcolor",
    "ssn",
    "uri",
    "uuid3",
    "uuid4",
    "uuid5",
];

impl Store {
    /// Serves exactly the versions that a stored definition serves.
    pub(in crate::server) fn serve_definition(&mut self, definition: &Value) {
        let spec = &definition["spec"];
        self.kinds
            .retain(|_, kind| definition["metadata"]["name"] != *kind.table);
        for version in items(&spec["versions"])
            .iter()
            .filter(|version| version["served"] == true)
        {
            let selectable = items(&version["selectableFields"]).iter();
            let model = Model::Custom(Box::new(Schema::new(&version["schema"]["openAPIV3Schema"])));
            let (name, plural) = (text(&spec["names"]["kind"]), text(&spec["names"]["plural"]));
            self.serve(Kind {
                has_status: version["subresources"]["status"].is_object(),
                converter: (spec["conversion"]["strategy"] == "Webhook").then(|| Converter {
                    client_config: spec["conversion"]["webhook"]["clientConfig"].clone(),
                    storage: format!(
                        "{}/{}",
                        text(&spec["group"]),
                        text(&storage_version(spec)["name"])
                    ),
                }),
                selectable: selectable
                    .map(|field| text(&field["jsonPath"]).trim_start_matches('.').into())
                    .collect(),
                ..Kind::new(
                    text(&spec["group"]),
                    text(&version["name"]),
                    name,
                    plural,
                    spec["scope"] == "Namespaced",
                    model,
                )
            });
        }
    }
}

fn storage_version(spec: &Value) -> &Value {
    let mut versions = items(&spec["versions"]).iter();
    versions
        .find(|it| it["storage"] == true)
        .unwrap_or(&Value::Null)
}

/// Gives a definition the status that the real server's controllers give it a moment later.
pub(super) fn establish(definition: &mut Value, clock: &Clock) {
    let condition = |name, reason| {
        json!({
            "type": name, "status": "True", "reason": reason, "lastTransitionTime": clock.stamp(),
        })
    };
    let conditions = json!([
        condition("NamesAccepted", "NoConflicts"),
        condition("Established", "InitialNamesAccepted")
    ]);
    fill(definition, "status.conditions", conditions);
    let spec = &definition["spec"];
    let stored = items(&spec["versions"])
        .iter()
        .filter(|version| version["storage"] == true);
    let mut ever_stored = items(&definition["status"]["storedVersions"]).to_vec();
    for name in stored.map(|version| &version["name"]) {
        ever_stored.extend((!ever_stored.contains(name)).then(|| name.clone()));
    }
    let names = spec["names"].clone();
    put(definition, "status.storedVersions", ever_stored);
    put(definition, "status.acceptedNames", names);
}

pub(super) fn validate(
    definition: &Value,
    old: Option<&Value>,
    problems: &mut Problems,
) -> Outcome {
    let spec = &definition["spec"];
    if spec["conversion"]["strategy"] == "Webhook" {
        if spec["conversion"]["webhook"]["clientConfig"].is_null() {
            problems.required("spec.conversion.webhookClientConfig");
        }
        if storage_version(spec)["served"] == false {
            return Err(Failure::not_imitated(
                "converting to a stored version that is not served",
            ));
        }
    }
    let name = &definition["metadata"]["name"];
    if *name
        != format!(
            "{}.{}",
            text(&spec["names"]["plural"]),
            text(&spec["group"])
        )
    {
        problems.invalid(
            "metadata.name",
            name,
            r#"must be spec.names.plural+"."+spec.group"#,
        );
    }
    if !text(&spec["group"]).contains('.') {
        problems.invalid(
            "spec.group",
            &spec["group"],
            "should be a domain with at least one dot",
        );
    }
    if !is_dns_label(&text(&spec["names"]["kind"]).to_lowercase()) {
        problems.invalid(
            "spec.names.kind",
            &spec["names"]["kind"],
            "must be letters, digits and '-'",
        );
    }
    problems.one_of("spec.scope", &spec["scope"], ["Cluster", "Namespaced"]);
    if old.is_some_and(|old| old["spec"]["scope"] != spec["scope"]) {
        problems.invalid("spec.scope", &spec["scope"], "field is immutable");
    }
    let versions = items(&spec["versions"]);
    if versions
        .iter()
        .filter(|version| version["storage"] == true)
        .count()
        != 1
    {
        problems.invalid(
            "spec.versions",
            &versions.len().into(),
            "must have exactly one version marked as storage version",
        );
    }
    for (index, stored) in items(&definition["status"]["storedVersions"])
        .iter()
        .enumerate()
    {
        if !versions.iter().any(|version| version["name"] == *stored) {
            let field = format!("status.storedVersions[{index}]");
            problems.invalid(&field, stored, "must appear in spec.versions");
        }
    }
    for (index, version) in versions.iter().enumerate() {
        if !is_dns_label(text(&version["name"])) {
            problems.invalid(
                &format!("spec.versions[{index}].name"),
                &version["name"],
                "must be a DNS label",
            );
        }
        let (schema, path) = (
            &version["schema"]["openAPIV3Schema"],
            format!("spec.versions[{index}].schema.openAPIV3Schema"),
        );
        if schema.is_null() {
            problems.required(&path);
        } else {
            validate_structure(schema, &path, problems)?;
        }
    }
    Ok(())
}

/// Checks that a schema is structural, and that its patterns and rules compile.
fn validate_structure(schema: &Value, path: &str, problems: &mut Problems) -> Outcome {
    if UNCHECKED_FORMATS.contains(&text(&schema["format"])) {
        return Err(Failure::not_imitated(format_args!(
            "the format {} of {path}",
            schema["format"]
        )));
    }
    let untyped = schema["x-kubernetes-int-or-string"] == true
        || schema["x-kubernetes-preserve-unknown-fields"] == true;
    if text(&schema["type"]).is_empty() && !untyped {
        problems.required(&format!("{path}.type"));
    }
    if schema["type"] == "array" && schema["items"].is_null() {
        problems.required(&format!("{path}.items"));
    }
    for keyword in ["$ref", "definitions", "patternProperties", "uniqueItems"] {
        if !schema[keyword].is_null() && schema[keyword] != false {
            problems.forbidden(&format!("{path}.{keyword}"), "is not supported");
        }
    }
    if schema["properties"].is_object()
        && schema
            .get("additionalProperties")
            .is_some_and(|more| more != true)
    {
        problems.forbidden(
            &format!("{path}.additionalProperties"),
            "additionalProperties and properties are mutual exclusive",
        );
    }
    if let Some(Err(error)) = schema["pattern"].as_str().map(regex::Regex::new) {
        problems.invalid(
            &format!("{path}.pattern"),
            &schema["pattern"],
            format!("must be a valid regular expression: {error}"),
        );
    }
    if let Some(rules) = schema.get("x-kubernetes-validations") {
        let compiled = kube_cel::compile_schema(&json!({"x-kubernetes-validations": rules}));
        for (index, rule) in compiled.validations.iter().enumerate() {
            if let Err(error) = rule {
                let field = format!("{path}.x-kubernetes-validations[{index}].rule");
                problems.invalid(
                    &field,
                    &rules[index]["rule"],
                    format!("compilation failed: {error}"),
                );
            }
        }
    }
    for (name, property) in entries(&schema["properties"]) {
        validate_structure(property, &format!("{path}.properties[{name}]"), problems)?;
    }
    for keyword in ["items", "additionalProperties"]
        .into_iter()
        .filter(|keyword| schema[keyword].is_object())
    {
        validate_structure(&schema[keyword], &format!("{path}.{keyword}"), problems)?;
    }
    Ok(())
}
