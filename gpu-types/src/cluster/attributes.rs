//! What a DRA driver says of a device, for selectors and constraints to read.

use std::{collections::BTreeMap, sync::Arc};

use super::{Quantity, wire::lenient};

/// The value of one of a device's attributes or capacities.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Attribute {
    /// An integer.
    Int(i64),
    /// True or false.
    Bool(bool),
    /// A string.
    Text(Box<str>),
    /// A semantic version.
    Version(Box<str>),
    /// Several of one of those.
    List(Box<[Attribute]>),
    /// The size of a capacity.
    Capacity(Quantity),
}

/// A device's driver, and its attributes and capacities.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Attributes {
    driver: Arc<str>,
    /// A name in the driver's own domain is kept without it.
    values: Box<[(Box<str>, Attribute)]>,
}

impl Attributes {
    pub(super) fn new(
        driver: Arc<str>,
        attributes: BTreeMap<String, WireAttribute>,
        capacities: impl Iterator<Item = (String, Quantity)>,
    ) -> Self {
        let attributes = attributes
            .into_iter()
            .filter_map(|(name, it)| Some((name, it.value()?)));
        let all = attributes.chain(capacities.map(|(name, it)| (name, Attribute::Capacity(it))));
        let values = all.map(|(name, value)| (in_domain(&name, &driver).into(), value));
        Self {
            values: values.collect(),
            driver,
        }
    }

    /// The name of the driver.
    pub fn driver(&self) -> &str {
        &self.driver
    }

    /// Each value with its domain and its name there.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &str, &Attribute)> {
        self.values.iter().map(|(name, value)| {
            let (domain, name) = name.split_once('/').unwrap_or((&self.driver, name));
            (domain, name, value)
        })
    }

    /// The attributes and capacities of this name. It may leave out the driver's domain.
    pub fn named<'a>(&'a self, name: &str) -> impl Iterator<Item = &'a Attribute> {
        let name = in_domain(name, &self.driver);
        (self.values.iter()).filter_map(move |(its, value)| (**its == *name).then_some(value))
    }

    /// The attribute of this name.
    pub fn get(&self, name: &str) -> Option<&Attribute> {
        self.named(name)
            .find(|it| !matches!(it, Attribute::Capacity(_)))
    }

    /// The attribute of this name, if it is a string.
    pub fn text(&self, name: &str) -> Option<&str> {
        match self.get(name)? {
            Attribute::Text(text) => Some(text),
            _ => None,
        }
    }

    /// Whether two names, of which either may leave out the driver's domain, are the same.
    pub fn is_same_name(&self, one: &str, other: &str) -> bool {
        in_domain(one, &self.driver) == in_domain(other, &self.driver)
    }
}

fn in_domain<'a>(name: &'a str, driver: &str) -> &'a str {
    let rest = name.strip_prefix(driver);
    rest.and_then(|rest| rest.strip_prefix('/')).unwrap_or(name)
}

lenient! {
    struct WireAttribute {
        int: Option<i64>,
        bool: Option<bool>,
        string: Option<Box<str>>,
        version: Option<Box<str>>,
        ints: Vec<i64>,
        bools: Vec<bool>,
        strings: Vec<Box<str>>,
        versions: Vec<Box<str>>,
    }
}

impl WireAttribute {
    fn value(self) -> Option<Attribute> {
        let list: Box<[_]> = (self.ints.into_iter().map(Attribute::Int))
            .chain(self.bools.into_iter().map(Attribute::Bool))
            .chain(self.strings.into_iter().map(Attribute::Text))
            .chain(self.versions.into_iter().map(Attribute::Version))
            .collect();
        (self.int.map(Attribute::Int))
            .or(self.bool.map(Attribute::Bool))
            .or(self.string.map(Attribute::Text))
            .or(self.version.map(Attribute::Version))
            .or((!list.is_empty()).then_some(Attribute::List(list)))
    }
}
