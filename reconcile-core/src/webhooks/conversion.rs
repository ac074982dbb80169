//! Converts a custom resource between its versions, by way of the one that is stored.

use std::fmt::Display;
use std::marker::PhantomData;

use kube_client::Resource;
use kube_client::core::CustomResourceExt;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::admission::decode;
use crate::definitions::Crd;
use crate::error::Result;

/// The versions of one custom resource. `Hub` is the one that is stored, and each other converts to it
/// and from it by `From` or `TryFrom`.
///
/// Give its [`crd`](Self::crd) to [`Manager::install`](crate::Manager::install), and itself to
/// [`Webhooks::convert`](super::Webhooks::convert). Replicas that do not know a version cannot convert it,
/// so let a new one be the `Hub` only in the release after the one that adds it.
///
/// Of the metadata, a conversion can change only labels and annotations, and the rest is kept whatever
/// it returns. Keep in an annotation what an older version has no field for, or its clients will erase it.
#[must_use]
pub struct Conversion<Hub> {
    converter: Converter,
    crd: Crd,
    hub: PhantomData<fn(Hub)>,
}

type Step = fn(&Value) -> Result<Value>;

/// A conversion apart from its types.
pub(super) struct Converter {
    /// The definition's.
    pub name: String,
    pub fault: Option<String>,
    /// Each version's `apiVersion`, its way to the hub, and its way back.
    versions: Vec<(String, Step, Step)>,
}

/// A ConversionReview's `request`.
#[derive(Deserialize)]
pub(super) struct Request {
    #[serde(rename = "desiredAPIVersion")]
    desired: String,
    objects: Vec<Value>,
}

impl<Hub> std::fmt::Debug for Conversion<Hub> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Conversion")
            .field(&self.converter.name)
            .finish()
    }
}

impl<Hub> Default for Conversion<Hub>
where
    Hub: CustomResourceExt + Resource<DynamicType = ()> + Serialize + DeserializeOwned,
{
    fn default() -> Self {
        Self::new()
    }
}

impl<Hub> Conversion<Hub>
where
    Hub: CustomResourceExt + Resource<DynamicType = ()> + Serialize + DeserializeOwned,
{
    /// A resource that has only its stored version so far.
    pub fn new() -> Self {
        let keep: Step = |object| Ok(object.clone());
        Self {
            converter: Converter {
                name: Hub::crd_name().into(),
                fault: None,
                versions: vec![(Hub::api_version(&()).into(), keep, keep)],
            },
            crd: Hub::crd(),
            hub: PhantomData,
        }
    }

    /// Adds a version.
    pub fn version<V>(mut self) -> Self
    where
        V: CustomResourceExt + Resource<DynamicType = ()> + Serialize + DeserializeOwned,
        V: TryFrom<Hub, Error: Display>,
        Hub: TryFrom<V, Error: Display>,
    {
        let (converter, api_version) = (&mut self.converter, V::api_version(&()).into_owned());
        let is_known = converter.versions.iter().any(|it| it.0 == api_version);
        if is_known || V::crd_name() != converter.name {
            let (other, name) = (V::crd_name(), &converter.name);
            converter.fault = Some(format!(
                "{other} in {api_version} is not a further version of {name}"
            ));
        }
        converter
            .versions
            .push((api_version, step::<V, Hub>, step::<Hub, V>));
        for mut version in V::crd().spec.versions {
            version.storage = false;
            self.crd.spec.versions.push(version);
        }
        self
    }

    /// The definition with all these versions, for [`Manager::install`](crate::Manager::install).
    pub fn crd(&self) -> Crd {
        self.crd.clone()
    }
}

impl<Hub> Conversion<Hub> {
    pub(super) fn into_converter(self) -> Converter {
        self.converter
    }
}

fn step<From, To>(object: &Value) -> Result<Value>
where
    From: DeserializeOwned,
    To: TryFrom<From, Error: Display> + Serialize,
{
    // Whether the result has this UID tells whether the metadata was carried over. A new object has none.
    let mut given = object.clone();
    given["metadata"]["uid"] = object["metadata"]["uid"]
        .as_str()
        .unwrap_or("unassigned")
        .into();
    let converted = To::try_from(decode::<From>(&given)?).map_err(|it| it.to_string())?;
    let mut converted = serde_json::to_value(converted)?;
    let mut metadata = object["metadata"].as_object().cloned().unwrap_or_default();
    // A conversion that makes its result with `new` has not meant to remove the labels.
    let is_afresh = converted["metadata"]["uid"] != given["metadata"]["uid"];
    for name in ["labels", "annotations"] {
        let mut kept = metadata
            .remove(name)
            .filter(|_| is_afresh)
            .unwrap_or_default();
        for (key, value) in converted["metadata"][name]
            .as_object()
            .into_iter()
            .flatten()
        {
            kept[key] = value.clone();
        }
        metadata.extend((!kept.is_null()).then(|| (name.into(), kept)));
    }
    converted["metadata"] = metadata.into();
    Ok(converted)
}

impl Converter {
    /// A ConversionReview's `response`, but for its `uid`.
    pub async fn answer(&self, request: Request) -> Value {
        let convert_all = async {
            let mut converted = Vec::with_capacity(request.objects.len());
            for object in &request.objects {
                converted.push(self.convert(object, &request.desired).map_err(|error| {
                    let name = object["metadata"]["name"].as_str().unwrap_or_default();
                    format!(
                        "{} {name} cannot be converted to {}: {error}",
                        self.name, request.desired
                    )
                })?);
                tokio::task::coop::consume_budget().await;
            }
            Ok(converted)
        };
        match super::server::caught(convert_all).await {
            Ok(objects) => json!({"result": {"status": "Success"}, "convertedObjects": objects}),
            Err(error) => json!({"result": {"status": "Failure", "message": error.to_string()}}),
        }
    }

    fn convert(&self, object: &Value, desired: &str) -> Result<Value> {
        let version = |wanted: &str| {
            let found = self.versions.iter().find(|it| it.0 == wanted);
            found.ok_or_else(|| format!("this program does not know {wanted}; upgrade it"))
        };
        let given = object["apiVersion"].as_str().unwrap_or_default();
        let ((_, to_hub, _), (_, _, from_hub)) = (version(given)?, version(desired)?);
        match given == desired {
            true => Ok(object.clone()),
            false => from_hub(&to_hub(object)?),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[derive(Serialize, Deserialize)]
    struct Old {
        metadata: Value,
    }

    #[derive(Serialize)]
    struct Afresh {
        metadata: Value,
    }

    impl From<Old> for Afresh {
        fn from(_: Old) -> Self {
            Self {
                metadata: json!({"name": "other", "annotations": {"added": "1"}}),
            }
        }
    }

    #[test]
    fn a_conversion_that_starts_afresh_loses_no_metadata_even_of_a_new_object() {
        let mut metadata = json!({"name": "a", "labels": {"a": "b"}, "annotations": {"own": "1"}});
        let converted = step::<Old, Afresh>(&json!({"metadata": metadata})).unwrap();
        metadata["annotations"]["added"] = "1".into();
        assert_eq!(converted["metadata"], metadata);
    }
}
