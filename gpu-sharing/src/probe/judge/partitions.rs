//! Judges whether a partition shields a quiet tenant from a noisy one.

use std::collections::BTreeSet;

use super::{Ruling, Verdict};
use crate::probe::record::{Device, GreenContexts, Pair};

/// The slowdown that still counts as shielded: partitions share power, and so clock speed.
const SHIELDED: f64 = 1.25;
/// The part of the quiet tenant's run that the noise must cover.
const COVERED: f64 = 0.95;

/// Under MPS every context numbers its SMs from 0, so the numbers cannot show an overlap.
const RENUMBERED: &str = "which MPS numbers within each context";

pub(super) fn green(run: &GreenContexts, device: &Device) -> Ruling {
    let shared = shared_sms(&run.split);
    let mut ruling = if device.mps == Some(true) {
        judge(&run.split, is_confined(&run.split), RENUMBERED)
    } else if device.mps.is_none() && shared > 0 {
        let about_sms =
            format!("{shared} in common, unless MPS is on, which the driver does not say");
        let mut ruling = judge(&run.split, is_confined(&run.split), &about_sms);
        if ruling.verdict == Verdict::Holds {
            ruling.verdict = Verdict::NoVerdict;
        }
        ruling
    } else {
        judge(&run.split, shared == 0, &format!("{shared} in common")).with("sharedSms", shared)
    };
    if let Some(control) = slowdown(&run.unsplit) {
        ruling.detail += &format!("; {control:.2}x with no partition");
        ruling = ruling.with("unsplitSlowdown", control);
    }
    ruling
}

/// `%smid` is relative to the instance, so equal values in two instances are different SMs. What
/// can be checked is that neither ran on more SMs than it was given.
pub(super) fn mig(pair: &Pair) -> Ruling {
    judge(pair, is_confined(pair), "numbered within each instance")
}

/// A thread limit caps a client without reserving SMs for it, so only the slowdown counts.
pub(super) fn mps(pair: &Pair) -> Ruling {
    judge(pair, true, RENUMBERED)
}

fn is_confined(pair: &Pair) -> bool {
    let sides = [&pair.quiet_sms, &pair.noisy_sms];
    sides.iter().all(|s| s.seen.len() <= s.granted as usize)
}

fn judge(pair: &Pair, confined: bool, about_sms: &str) -> Ruling {
    let (quiet, noisy) = (&pair.quiet_sms, &pair.noisy_sms);
    let sms = format!(
        "the tenants ran on {} and {} SMs (granted {} and {}), {about_sms}",
        quiet.seen.len(),
        noisy.seen.len(),
        quiet.granted,
        noisy.granted
    );
    match slowdown(pair) {
        _ if quiet.seen.is_empty() || noisy.seen.is_empty() => Ruling::new(Verdict::NoVerdict, sms),
        Some(slowdown) => Ruling::holds_if(
            confined && slowdown <= SHIELDED,
            format!("{sms}; beside the noisy one, the quiet one took {slowdown:.2}x as long"),
        )
        .with("slowdown", slowdown),
        None if !confined => Ruling::holds_if(false, sms),
        None => Ruling::new(
            Verdict::NoVerdict,
            format!("{sms}, but did not overlap in time"),
        ),
    }
}

/// `None` unless the noise went on throughout.
fn slowdown(pair: &Pair) -> Option<f64> {
    let (alone, beside) = (pair.alone.nanos(), pair.beside.nanos());
    let covered = pair.beside.intersection(pair.noise).nanos();
    (alone > 0.0 && beside > 0.0 && covered >= COVERED * beside).then(|| beside / alone)
}

fn shared_sms(pair: &Pair) -> usize {
    let quiet: BTreeSet<_> = pair.quiet_sms.seen.iter().collect();
    let noisy = pair.noisy_sms.seen.iter();
    noisy.filter(|id| quiet.contains(id)).count()
}
