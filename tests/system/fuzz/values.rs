//! Quantities, durations and MIG names: well-formed ones mean what arithmetic says, and no text
//! causes a panic.

use std::time::Duration;

use fastrand::Rng;
use gpu_sharing::mig::{Model, Profile};
use gpu_types::Span;
use gpu_types::cluster::{Quantity, QuantityError};
use reconcile_testkit::for_each_seed;
use serde_json::json;

use super::mangle;

fn fuzz(case: impl Fn(&mut Rng)) {
    for_each_seed(5, async |seed| {
        let mut random = Rng::with_seed(seed);
        (0..1000).for_each(|_| case(&mut random));
    });
}

/// A text, and its value in billionths, rounded up.
fn any_quantity(random: &mut Rng) -> (String, u128) {
    let length = random.u32(1..=9);
    let digits = random.u128(..10u128.pow(length));
    let written = format!("{digits:00$}", length as usize);
    let (whole, fraction) = written.split_at(random.usize(..=written.len()));
    let (suffix, twos, tens) = match random.u32(..3) {
        0 => {
            let step = random.usize(..6);
            let suffix = ["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"][step];
            (suffix.into(), 10 * (step + 1), 0)
        }
        1 => {
            let step = random.usize(..10);
            let suffix = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"][step];
            (suffix.into(), 0, 3 * step as i32 - 9)
        }
        _ => {
            let power = random.i32(-19..=19);
            (
                format!("{}{power}", ["e", "E"][random.usize(..2)]),
                0,
                power,
            )
        }
    };
    let (scaled, tens) = (digits << twos, tens + 9 - fraction.len() as i32);
    let power = 10u128.pow(tens.unsigned_abs());
    let value = match tens < 0 {
        true => scaled.div_ceil(power),
        false => scaled * power,
    };
    (format!("{whole}.{fraction}{suffix}"), value)
}

#[test]
fn quantities() {
    const MOST: u128 = i64::MAX as u128 * 1_000_000_000;
    fuzz(|random| {
        let (text, value) = any_quantity(random);
        let expected = match value <= MOST {
            true => Ok(value),
            false => Err(QuantityError::TooLarge(text.clone())),
        };
        assert_eq!(text.parse().map(Quantity::billionths), expected, "{text}");

        let text = mangle(
            random,
            &text,
            &["e", "E", ".", "-", "+", "i", "Ki", "m", " "],
        );
        let decoded = serde_json::from_value::<Quantity>(json!(text));
        match text.parse::<Quantity>() {
            Ok(quantity) => {
                let again = format!("{}n", quantity.billionths()).parse();
                assert_eq!(
                    (again, decoded.ok()),
                    (Ok(quantity), Some(quantity)),
                    "{text}"
                );
                assert!(quantity.units() <= quantity.millis(), "{text}");
            }
            Err(error) => assert!(error.to_string().contains(&format!("{text:?}"))),
        }
    });
}

#[test]
fn durations() {
    let units = [
        ("w", 604_800_000),
        ("d", 86_400_000),
        ("h", 3_600_000),
        ("m", 60_000),
        ("s", 1000),
        ("ms", 1),
    ];
    fuzz(|random| {
        let (mut text, mut millis) = (String::new(), 0);
        for (unit, length) in units {
            if random.bool() || (text.is_empty() && unit == "ms") {
                let count = random.u64(..1000);
                text += &format!("{count}{unit}");
                millis += count * length;
            }
        }
        assert_eq!(
            Span::new(&text).get(),
            Ok(Duration::from_millis(millis)),
            "{text}"
        );

        let text = mangle(
            random,
            &text,
            &["w", "d", "h", "m", "s", ".", ".5", "-", "P"],
        );
        match Span::new(&text).get() {
            Ok(length) => {
                let again = Span::from(length).get().map(|it| it.as_millis());
                assert_eq!(again, Ok(length.as_millis()), "{text}");
                assert!(length.as_secs() < 301 * 366 * 86_400, "{text}");
            }
            Err(error) => assert!(error.to_string().contains(&format!("{text:?}"))),
        }
    });
}

#[test]
fn mig_names() {
    let known = Model::all().iter().flat_map(Model::profiles);
    let known = Vec::from_iter(known.map(|(profile, _)| profile));
    fuzz(|random| {
        let profile = *random.choice(&known).unwrap();
        assert_eq!(profile.to_string().parse(), Ok(profile));

        let words = [
            "c.", "1c.", "g.", "gb", "+me", ".me", "-me", ".all", "+gfx", "8",
        ];
        let text = mangle(random, &profile.to_string(), &words);
        match text.parse::<Profile>() {
            Ok(profile) => {
                assert_eq!(profile.to_string().parse(), Ok(profile), "{text}");
                let as_resource = profile.to_string().replace('+', ".");
                assert_eq!(as_resource.parse(), Ok(profile), "{text}");
                let memory = random.choice([None, Some(0), Some(81_559), Some(u64::MAX)]);
                let (slices, of) = profile.part_of_card(None, memory.unwrap());
                assert!(
                    (1..=of).contains(&slices) && profile.per_gpu_instance() > 0,
                    "{text}"
                );
                for model in Model::all() {
                    let slices = model.shape(profile).map(|shape| shape.memory_slices());
                    assert!(slices <= Some(model.geometry().memory_slices()), "{text}");
                }
            }
            Err(error) => assert!(error.to_string().contains(&format!("{text:?}"))),
        }
    });
}
