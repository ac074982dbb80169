//! Names, tables and positions.

use std::collections::BTreeSet;

use gpu_sharing::mig::{Model, Occupancy, Profile, Shape};
use gpu_types::cluster::{GpuType, Node};
use serde_json::json;

use crate::{model, shapes};

/// Every set of placements that fits beside `taken`: what is then taken, and the sorted shapes.
fn layouts(shapes: &[Shape], taken: Occupancy) -> Vec<(Occupancy, Vec<Shape>)> {
    let mut all = vec![(taken, Vec::new())];
    for shape in shapes {
        for place in shape.starts().filter_map(|start| shape.at(start)) {
            for (taken, mut set) in all.clone() {
                set.push(*shape);
                all.extend(taken.with(place).map(|taken| (taken, set)));
            }
        }
    }
    all
}

/// Each start at which `shape` fits beside `taken`, with what is then taken.
fn places(taken: Occupancy, shape: Shape) -> impl Iterator<Item = (u8, Occupancy)> {
    let with = move |start| Some((start, taken.with(shape.at(start)?)?));
    shape.starts().filter_map(with)
}

const A100: &str = "1g.5gb 1g.10gb 2g.10gb 3g.20gb 4g.20gb 7g.40gb";

#[test]
fn enumeration_gives_the_known_numbers_of_layouts() {
    for (name, profiles, all, maximal) in [
        ("A100-40GB", &*A100.replace("1g.10gb", ""), 298, 19),
        ("A100-40GB", A100, 723, 78),
        ("A30", "1g.6gb 2g.12gb 4g.24gb", 26, 5),
    ] {
        let shapes = shapes(model(name), profiles);
        let found = layouts(&shapes, Occupancy::default());
        let is_full = |taken| shapes.iter().all(|s| places(taken, *s).next().is_none());
        let full = found.iter().filter(|(taken, _)| is_full(*taken));
        assert_eq!((found.len(), full.count()), (all, maximal), "{profiles}");
    }
}

#[test]
fn no_layout_wants_more_compute_slices_or_media_engines_than_there_are() {
    for (name, compute) in [("H200", 7), ("A30", 4)] {
        let shapes: Vec<_> = model(name).profiles().map(|(_, shape)| shape).collect();
        for (_, set) in layouts(&shapes, Occupancy::default()) {
            assert!(set.iter().map(|s| s.compute_slices()).sum::<u8>() <= compute);
            assert!(set.iter().filter(|s| s.takes_media()).count() <= 1);
        }
    }
}

#[test]
fn choices_are_the_sets_of_instances_that_still_fit() {
    let a100 = model("A100-40GB");
    for slices in 0..=u8::MAX {
        let mut taken = Occupancy::default();
        taken.slices = slices;
        let found = layouts(&shapes(a100, A100), taken).into_iter();
        let sets: BTreeSet<_> = found.map(|(_, set)| set).collect();
        let wide = shapes(a100, "1g.10gb")[0];
        let with_wide = sets.iter().filter(|set| set.contains(&wide)).count();
        let score = usize::from(a100.geometry().choices(taken));
        assert_eq!(
            (score / 256, score % 256),
            (sets.len() - with_wide, with_wide)
        );
    }
}

#[test]
fn small_instances_leave_the_only_place_of_a_4g_free() {
    let h100 = model("H100-80GB");
    let mut taken = Occupancy::default();
    let starts = shapes(h100, "1g.10gb 2g.20gb 4g.40gb")
        .into_iter()
        .map(|shape| {
            let best =
                places(taken, shape).max_by_key(|(_, after)| h100.geometry().choices(*after));
            let (start, after) = best.unwrap();
            taken = after;
            start
        });
    assert_eq!(starts.collect::<Vec<_>>(), [6, 4, 0]);
}

#[test]
fn a_name_takes_its_shape_from_the_card() {
    for (product, memory, name, part) in [
        ("NVIDIA-A100-SXM4-40GB", None, "1g.10gb", (2, 8)),
        ("NVIDIA-A100-SXM4-80GB", None, "1g.10gb", (1, 8)),
        ("NVIDIA A100 80GB PCIe", None, "3g.39gb", (4, 8)),
        ("NVIDIA-A100", Some(81920), "1g.10gb", (1, 8)),
        ("NVIDIA-H100-NVL", Some(95830), "1g.24gb", (2, 8)),
        ("NVIDIA-GH200-480GB", Some(97871), "1g.12gb.me", (1, 8)),
        ("NVIDIA-GH200-144G-HBM3e", None, "1g.18gb", (1, 8)),
        ("nvidia-gb200", Some(189471), "1g.24gb", (1, 8)),
        ("NVIDIA-A30", None, "2g.12gb+me", (2, 4)),
        ("NVIDIA-H200", None, "7g.141gb", (8, 8)),
    ] {
        let (product, profile) = (GpuType::new(product), name.parse::<Profile>().unwrap());
        let shape = Model::of(&product, memory).unwrap().shape(profile);
        assert_eq!(shape.unwrap().memory_slices(), part.0, "{product} {name}");
        assert_eq!(profile.part_of_card(Some(&product), memory), part);
    }
    assert_eq!(model("H100-80GB").shape("1g.5gb".parse().unwrap()), None);
    assert_eq!(
        model("H100-80GB").shape("2g.20gb+me".parse().unwrap()),
        None
    );
    assert_eq!(Model::of(&GpuType::new("Tesla-T4"), None), None);
}

/// Under the single strategy the labels count instances, and gpu-types divides without the tables.
#[test]
fn eight_full_cards_count_as_eight_with_every_profile() {
    for model in Model::all() {
        for (profile, shape) in model.profiles() {
            let fills = layouts(&[shape], Occupancy::default());
            let per_card = fills.iter().map(|(_, set)| set.len()).max().unwrap();
            let product = format!("NVIDIA-{}-MIG-{profile}", model.name()).replace('+', ".");
            let count = (8 * per_card).to_string();
            let node = json!({
                "metadata": {"labels": {"nvidia.com/gpu.product": product, "nvidia.com/gpu.count": count}},
                "status": {"allocatable": {"nvidia.com/gpu": count}},
            });
            let node: Node = serde_json::from_value(node).unwrap();
            assert_eq!(node.gpus().unwrap().cards, 8, "{product}");
        }
    }
}

#[test]
fn an_unknown_card_is_judged_by_its_memory() {
    for (name, slices) in [
        ("1g.50gb", 1),
        ("1g.100gb", 2),
        ("3g.200gb", 4),
        ("7g.400gb", 8),
    ] {
        let profile: Profile = name.parse().unwrap();
        assert_eq!(profile.part_of_card(None, Some(400 << 10)), (slices, 8));
    }
}

#[test]
fn names_survive_both_spellings_and_any_damage() {
    for name in [
        "3g.40gb",
        "1g.10gb+me",
        "1g.24gb+me.all",
        "2g.48gb-me",
        "1c.3g.20gb",
    ] {
        let profile: Profile = name.parse().unwrap();
        assert_eq!(profile.to_string(), name);
        assert_eq!(name.replace('+', ".").parse(), Ok(profile));
    }
    for name in [
        "",
        "1g",
        "0g.5gb",
        "+1g.5gb",
        "9g.5gb",
        "4c.3g.20gb",
        "1g.5GB",
        "1g.5gb.",
    ] {
        assert!(name.parse::<Profile>().is_err(), "{name}");
    }
    let parts = [
        "1",
        "7",
        "0",
        "4294967295",
        "g.",
        "c.",
        "gb",
        "+me",
        ".",
        "é",
        "1g.",
        "5gb",
    ];
    let mut random = fastrand::Rng::with_seed(1);
    let mut read = 0;
    for _ in 0..20_000 {
        let length = random.usize(..6);
        let text: String = (0..length).filter_map(|_| random.choice(parts)).collect();
        if let Ok(profile) = text.parse::<Profile>() {
            assert_eq!(profile.to_string().parse(), Ok(profile));
            assert!(profile.part_of_card(None, Some(u64::MAX)).0 <= 8);
            read += 1;
        }
    }
    assert!(read > 0);
}
