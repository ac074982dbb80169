//! The Website resource in its two versions, and the way between them.

use std::collections::BTreeMap;

use kube::ResourceExt;

/// Where a v1 object keeps the fields that only v2 has, so that an old client does not erase them.
const REST_OF_V2: &str = "example.com/v2-spec";

/// The first version, in which a site was one page.
pub mod v1 {
    use kube::CustomResource;
    use schemars::JsonSchema;
    use serde::{Deserialize, Serialize};

    #[derive(Clone, Debug, CustomResource, Serialize, Deserialize, JsonSchema)]
    #[kube(group = "example.com", version = "v1", kind = "Website", namespaced)]
    #[kube(status = "super::v2::WebsiteStatus")]
    pub struct WebsiteSpec {
        pub text: Option<String>,
    }
}

/// The version that is stored and reconciled.
pub mod v2 {
    use std::collections::BTreeMap;

    use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
    use kube::CustomResource;
    use schemars::JsonSchema;
    use serde::{Deserialize, Serialize};

    #[derive(Clone, Debug, Default, CustomResource, Serialize, Deserialize, JsonSchema)]
    #[kube(group = "example.com", version = "v2", kind = "Website", namespaced)]
    #[kube(status = "WebsiteStatus")]
    pub struct WebsiteSpec {
        pub title: Option<String>,
        pub pages: BTreeMap<String, String>,
    }

    #[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
    pub struct WebsiteStatus {
        pub conditions: Vec<Condition>,
    }
}

impl TryFrom<v1::Website> for v2::Website {
    type Error = serde_json::Error;

    fn try_from(mut old: v1::Website) -> Result<Self, Self::Error> {
        let rest = old.annotations_mut().remove(REST_OF_V2);
        let mut spec = rest.map_or(Ok(v2::WebsiteSpec::default()), |it| {
            serde_json::from_str(&it)
        })?;
        spec.pages
            .extend(old.spec.text.map(|text| ("index".into(), text)));
        Ok(Self {
            metadata: old.metadata,
            spec,
            status: old.status,
        })
    }
}

impl TryFrom<v2::Website> for v1::Website {
    type Error = serde_json::Error;

    fn try_from(mut new: v2::Website) -> Result<Self, Self::Error> {
        let spec = v1::WebsiteSpec {
            text: new.spec.pages.remove("index"),
        };
        let rest = BTreeMap::from([(REST_OF_V2.into(), serde_json::to_string(&new.spec)?)]);
        new.annotations_mut().extend(rest);
        Ok(Self {
            metadata: new.metadata,
            spec,
            status: new.status,
        })
    }
}
