//! What an hour of each type of GPU costs, in whichever currency the user means.

use std::str::FromStr;

use gpu_types::cluster::GpuType;

#[derive(Clone, Debug)]
pub struct Price {
    /// As a job's `gpuTypes` would name it. `None` is every type that has no price of its own.
    gpu_type: Option<String>,
    per_hour: f64,
}

impl FromStr for Price {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (gpu_type, amount) = text
            .split_once('=')
            .map_or((None, text), |it| (Some(it.0.trim()), it.1));
        match amount.trim().parse() {
            Ok(per_hour) if (0.0..1e9).contains(&per_hour) && gpu_type != Some("") => Ok(Self {
                gpu_type: gpu_type.map(String::from),
                per_hour,
            }),
            _ => Err("write one type and the price of an hour, with a point and no currency, as in H100=2.50".into()),
        }
    }
}

impl Price {
    /// `None` unless it is for the type. A name with more words is nearer, as `A100-80GB` is than `A100`.
    fn nearness(&self, gpu_type: &str) -> Option<usize> {
        let Some(name) = &self.gpu_type else {
            return Some(0);
        };
        // Where a node names no type, the accounts have the vendor.
        let is_for = name.eq_ignore_ascii_case(gpu_type) || GpuType::new(gpu_type).matches(name);
        is_for.then(|| name.split(|it: char| !it.is_alphanumeric()).count())
    }
}

/// The price of an hour of a type. A cost that left a type out would be wrong, so that is an error.
pub(super) fn per_hour(prices: &[Price], gpu_type: &str) -> Result<f64, String> {
    let nearest = prices.iter().filter_map(|it| it.nearness(gpu_type)).max();
    let mut found =
        (prices.iter()).filter(|it| nearest.is_some() && it.nearness(gpu_type) == nearest);
    let Some(first) = found.next() else {
        return Err(format!(
            "GPUs of the type {gpu_type} were used, and have no price: add {gpu_type}=PRICE, or a bare price for all other types"
        ));
    };
    match found.find(|it| it.per_hour != first.per_hour) {
        Some(other) => Err(format!(
            "the type {gpu_type} has two prices, {} and {}: give it one, as {gpu_type}=PRICE",
            first.per_hour, other.per_hour
        )),
        None => Ok(first.per_hour),
    }
}
