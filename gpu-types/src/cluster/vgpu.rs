//! NVIDIA's virtual GPUs, which a guest sees as cards with names such as `GRID-A100-4C`.

/// The gigabytes of each board, as the names of its vGPU profiles spell it.
const BOARDS: [(u64, &[&str]); 11] = [
    (8, &["M10", "M60", "P4"]),
    (16, &["A2", "A16", "P100", "T4", "V100", "V100X"]),
    (
        24,
        &["A10", "A30", "L2", "L4", "P40", "RTX6000", "RTXA5000"],
    ),
    (32, &["V100D", "V100DX", "V100S"]),
    (40, &["A100", "A100X", "A800"]),
    (48, &["A40", "L20", "L40", "L40S", "RTX8000", "RTXA6000"]),
    (80, &["A100D", "A100DX", "A800D", "A800DX"]),
    (80, &["H100", "H100XM", "H800", "H800XM"]),
    (94, &["H100L", "H800L"]),
    (96, &["H20"]),
    (141, &["H200", "H200X"]),
];

/// How many vGPUs of this product fill a card, or 1 if its board is unknown. `None` for a physical
/// card, and for the profile that has a card to itself.
pub(super) fn per_card(product: &str) -> Option<u64> {
    let (board, profile) = product.rsplit_once(['-', ' '])?;
    let gigabytes: u64 = profile.strip_suffix(['A', 'B', 'C', 'Q'])?.parse().ok()?;
    let is_named = |name: &&str| board.split(['-', ' ']).any(|word| word == *name);
    match BOARDS.iter().find(|(_, names)| names.iter().any(is_named)) {
        Some((all, _)) => (gigabytes < *all).then(|| all / gigabytes.max(1)),
        None => Some(1),
    }
}
