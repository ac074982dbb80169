//! Divides segments among their domains so that the fewest smaller domains are used.
//!
//! Taking the roomiest first is not enough here: a host is of use only together with others of its
//! rack that complete a segment. So this is a knapsack problem, solved exactly.

/// Returns how many workers go to each domain.
///
/// The domains are those that segments are confined to, each given as the slots of its parts,
/// roomiest first. Together they take `workers`, which is a multiple of `size`.
pub fn divide(domains: &[Vec<u64>], size: u64, workers: u64) -> Vec<u64> {
    let segments = (workers / size) as usize;
    // The fewest parts that take each number of segments, using the domains so far.
    let mut fewest = vec![u32::MAX; segments + 1];
    fewest[0] = 0;
    // For each domain, the totals that it improved, with how many segments it takes of each.
    let mut improved = Vec::with_capacity(domains.len());
    for parts in domains {
        let mut options: Vec<(usize, u32)> = Vec::new();
        let mut slots = 0;
        for (used, part) in (1..).zip(parts) {
            slots += part;
            let takes = (slots / size) as usize;
            if takes > options.last().map_or(0, |last| last.0) {
                options.push((takes, used));
            }
        }
        let mut gains = Vec::new();
        for total in (1..=segments).rev() {
            let costs = options.iter().map(|&(takes, used)| {
                let takes = takes.min(total);
                (fewest[total - takes].saturating_add(used), takes)
            });
            if let Some((cost, takes)) = costs.min().filter(|(cost, _)| *cost < fewest[total]) {
                fewest[total] = cost;
                gains.push((total as u32, takes as u32));
            }
        }
        improved.push(gains);
    }

    let mut left = segments as u32;
    let mut shares = vec![0; domains.len()];
    for (share, gains) in shares.iter_mut().zip(improved).rev() {
        if let Some((_, takes)) = gains.into_iter().find(|(total, _)| *total == left) {
            *share = u64::from(takes) * size;
            left -= takes;
        }
    }
    shares
}
