//! Numbers as messages give them.

pub fn count(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// In the largest binary unit that divides it, as a manifest would have it.
pub fn bytes(bytes: u64) -> String {
    let step = (bytes.max(1).trailing_zeros() / 10).min(5);
    let unit = ["", "Ki", "Mi", "Gi", "Ti", "Pi"][step as usize];
    format!("{}{unit}", bytes >> (10 * step))
}
