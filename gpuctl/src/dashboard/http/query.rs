//! A request's parameters. Those that become part of a request to the cluster are checked here.

use anyhow::bail;

use crate::cluster::object_name;
use crate::output::BadUsage;

pub struct Query(Vec<(String, String)>);

impl Query {
    pub fn of(uri: &http::Uri) -> Self {
        let pairs = form_urlencoded::parse(uri.query().unwrap_or_default().as_bytes());
        Self(pairs.into_owned().collect())
    }

    pub fn all<'a>(&'a self, key: &str) -> impl Iterator<Item = &'a str> {
        self.0.iter().filter(move |it| it.0 == key).map(|it| &*it.1)
    }

    pub fn get(&self, key: &str) -> Option<&str> {
        self.all(key).next()
    }

    /// A parameter that must be there, and that `parse` must accept.
    pub fn parsed<T>(
        &self,
        key: &str,
        parse: impl FnOnce(&str) -> Result<T, String>,
    ) -> anyhow::Result<T> {
        match self.get(key).map(parse) {
            Some(Ok(value)) => Ok(value),
            Some(Err(rule)) => bail!(BadUsage(format!("the link's {key} is not valid: {rule}"))),
            None => bail!(BadUsage(format!("the link has no {key}"))),
        }
    }

    /// The same for one that may be left out.
    pub fn optional<T>(
        &self,
        key: &str,
        parse: impl FnOnce(&str) -> Result<T, String>,
    ) -> anyhow::Result<Option<T>> {
        self.get(key).map(|_| self.parsed(key, parse)).transpose()
    }

    /// A parameter that names an object, and so cannot change the path of a request.
    pub fn name(&self, key: &str) -> anyhow::Result<String> {
        self.parsed(key, object_name)
    }
}
