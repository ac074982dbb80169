//! Every input here is SYNTHETIC: made up to show one behaviour, and measured on no hardware.

use std::ops::Range;

use super::Verdict::{DoesNotHold, Holds, NoVerdict, NotApplicable};
use super::*;
use crate::probe::record::*;

const MS: u64 = 1_000_000;
const MIB: u64 = 1 << 20;
const GIB: u64 = 1 << 30;

fn ms(from: u64, to: u64) -> Span {
    Span(from * MS, to * MS)
}

/// Tenant `index` of `tenants` that take turns of 2 ms.
fn watch(index: u64, tenants: u64) -> Watch {
    let starts = (0..50).map(|round| 2 * (round * tenants + index));
    Watch {
        span: ms(0, 100 * tenants),
        turns: starts.map(|start| ms(start, start + 2)).collect(),
    }
}

fn unbroken() -> Watch {
    Watch {
        span: ms(0, 400),
        turns: vec![ms(0, 400)],
    }
}

fn sliced(ends: &[u64]) -> TimeSlicing {
    let tenants = ends.len() as u64;
    TimeSlicing {
        alone: ms(0, 1000),
        together: ends.iter().map(|&end| ms(0, end)).collect(),
        watch_alone: unbroken(),
        watch_together: (0..tenants).map(|index| watch(index, tenants)).collect(),
    }
}

fn concurrent() -> TimeSlicing {
    TimeSlicing {
        watch_together: vec![unbroken(); 4],
        ..sliced(&[4000; 4])
    }
}

fn serial() -> TimeSlicing {
    TimeSlicing {
        together: vec![ms(0, 1000), ms(1000, 2000)],
        watch_together: vec![
            unbroken(),
            Watch {
                span: ms(400, 800),
                ..unbroken()
            },
        ],
        ..sliced(&[2000; 2])
    }
}

fn disturbed() -> TimeSlicing {
    TimeSlicing {
        watch_alone: watch(0, 2),
        ..sliced(&[2500; 4])
    }
}

fn usage(processes: usize, used_bytes: u64) -> Option<Usage> {
    Some(Usage {
        processes,
        used_bytes,
    })
}

fn card() -> Device {
    Device {
        sms: 132,
        memory_bytes: 80 * GIB,
        ..Device::default()
    }
}

fn instance(sms: u32, gib: u64) -> Device {
    Device {
        mig: true,
        sms,
        memory_bytes: gib * GIB,
        ..Device::default()
    }
}

fn across(contest: Contest) -> Contest {
    Contest {
        across_instances: true,
        ..contest
    }
}

fn with_free(mib: u64, contest: Contest) -> Contest {
    Contest {
        free_beside_bytes: Some(mib * MIB),
        ..contest
    }
}

fn contest(first: u64, beside: u64, after: u64) -> Contest {
    Contest {
        usage: usage(0, 0),
        across_instances: false,
        first_bytes: first * GIB,
        free_beside_bytes: None,
        second_beside_bytes: beside * GIB,
        second_after_bytes: after * GIB,
    }
}

fn limited(limit: u64, contest: Contest) -> Limited {
    Limited {
        limit_bytes: limit * GIB,
        source: "synthetic".into(),
        contest,
    }
}

fn pair(quiet: Range<u32>, noisy: Range<u32>, beside_ms: u64) -> Pair {
    let sms = |ids: Range<u32>| Sms {
        granted: 16,
        seen: ids.collect(),
    };
    Pair {
        quiet_sms: sms(quiet),
        noisy_sms: sms(noisy),
        alone: ms(0, 1000),
        beside: ms(2000, 2000 + beside_ms),
        noise: ms(1900, 9000),
    }
}

#[test]
fn time_slicing_reports_slowdown_fairness_throughput_and_slice() {
    let ruling = time_slicing::judge(&sliced(&[4000; 4]));
    assert_eq!(
        ruling.detail,
        "slowdowns 4.00x 4.00x 4.00x 4.00x; fairness 1.000; total throughput 1.00x; \
         slices of 2.00 ms"
    );
    assert_eq!(ruling.figures["sliceMs"], 2.0);
    assert_eq!(
        time_slicing::judge(&sliced(&[1000, 2000])).figures["fairness"],
        0.9
    );
}

#[test]
fn time_slicing_is_judged_both_ways() {
    let only_work_apart = TimeSlicing {
        together: serial().together,
        ..sliced(&[2000; 2])
    };
    for (case, run, verdict) in [
        ("ideal", sliced(&[4000; 4]), Holds),
        ("four tenants at 3.6 times", sliced(&[3600; 4]), Holds),
        (
            "one is favoured",
            sliced(&[1200, 4000, 4000, 4000]),
            DoesNotHold,
        ),
        ("a gain in total", sliced(&[1500; 4]), DoesNotHold),
        ("a loss in total", sliced(&[8000; 4]), DoesNotHold),
        ("as slow, but with no turns", concurrent(), DoesNotHold),
        ("one after the other", serial(), NoVerdict),
        ("only the work ran apart", only_work_apart, NoVerdict),
        ("a stranger is busy", disturbed(), NoVerdict),
        ("one tenant", sliced(&[1000]), NoVerdict),
        ("no tenants", sliced(&[]), NoVerdict),
        ("no time passed", sliced(&[0, 0]), NoVerdict),
    ] {
        assert_eq!(time_slicing::judge(&run).verdict, verdict, "{case}");
    }
}

#[test]
fn one_wrong_value_fails_the_smoke_test() {
    for (checked, wrong, verdict) in [(9, 0, Holds), (9, 1, DoesNotHold), (0, 0, DoesNotHold)] {
        assert_eq!(smoke(&Smoke { checked, wrong }).verdict, verdict);
    }
}

#[test]
fn neighbours_show_as_processes_memory_or_lost_time() {
    for (usage, watch, verdict) in [
        (usage(0, 4 << 20), unbroken(), Holds),
        (usage(1, 0), unbroken(), DoesNotHold),
        (usage(0, GIB), unbroken(), DoesNotHold),
        (None, watch(0, 2), DoesNotHold),
        (None, unbroken(), NoVerdict),
    ] {
        let seen = Neighbours { usage, watch };
        assert_eq!(
            neighbours(&seen, &card()).verdict,
            verdict,
            "{:?}",
            seen.usage
        );
    }
}

#[test]
fn what_an_idle_instance_reports_grows_with_its_size() {
    for (device, mib, verdict) in [
        (instance(32, 20), 29, Holds),
        (instance(60, 40), 44, Holds),
        (instance(98, 40), 102, Holds),
        (instance(132, 80), 102, Holds),
        (instance(132, 80), 102 + 300, DoesNotHold),
        (instance(16, 10), 102, DoesNotHold),
        (card(), 102, DoesNotHold),
    ] {
        let (usage, watch) = (usage(0, mib * MIB), unbroken());
        let ruling = neighbours(&Neighbours { usage, watch }, &device);
        assert_eq!(ruling.verdict, verdict, "{mib} MiB on {device:?}");
    }
}

#[test]
fn memory_is_isolated_if_a_greedy_neighbour_changes_nothing() {
    let under_mps = Device {
        mps: Some(true),
        ..instance(16, 8)
    };
    for (device, contest, verdict) in [
        (card(), contest(8, 8, 8), Holds),
        (card(), contest(79, 0, 79), DoesNotHold),
        (card(), contest(50, 29, 50), DoesNotHold),
        (card(), contest(0, 0, 0), NoVerdict),
        (instance(16, 8), across(contest(8, 8, 8)), Holds),
        (instance(16, 8), across(contest(8, 0, 8)), DoesNotHold),
        (instance(16, 8), across(contest(0, 8, 8)), NoVerdict),
        (instance(16, 8), contest(8, 0, 8), NotApplicable),
        (under_mps, contest(8, 0, 8), DoesNotHold),
    ] {
        let ruling = memory::isolation(&contest, &device);
        assert_eq!(ruling.verdict, verdict, "{contest:?}");
    }
}

#[test]
fn a_limit_holds_only_if_memory_remained_beyond_it() {
    let crowded = |usage| Contest {
        usage,
        first_bytes: 9728 * MIB,
        second_after_bytes: 9728 * MIB,
        ..contest(0, 0, 0)
    };
    for (limit, contest, verdict, per_process) in [
        (8, contest(8, 8, 8), Holds, true),
        (8, with_free(70_000, contest(8, 0, 8)), Holds, false),
        (8, contest(79, 0, 79), DoesNotHold, false),
        (8, contest(8, 8, 9), DoesNotHold, false),
        (8, contest(8, 0, 8), NoVerdict, false),
        (8, with_free(30, contest(8, 0, 8)), NoVerdict, false),
        (8, with_free(1024, contest(5, 1, 5)), NoVerdict, false),
        (80, contest(79, 0, 79), NoVerdict, false),
        (100, contest(79, 0, 79), NoVerdict, false),
        (10, crowded(usage(1, 71_168 * MIB)), NoVerdict, false),
        (10, crowded(None), NoVerdict, false),
    ] {
        let limited = limited(limit, contest);
        let ruling = memory::limit(&limited, &card());
        assert_eq!(ruling.verdict, verdict, "{limited:?}");
        assert_eq!(
            ruling.detail.contains("per process"),
            per_process,
            "{limited:?}"
        );
    }
}

#[test]
fn an_instances_size_is_a_limit_but_a_siblings_memory_proves_no_smaller_one() {
    for (limit, contest, verdict) in [
        (10, contest(9, 0, 9), Holds),
        (11, contest(9, 0, 9), Holds),
        (10, across(contest(9, 40, 40)), Holds),
        (10, contest(11, 0, 11), DoesNotHold),
        (10, contest(2, 0, 2), NoVerdict),
        (9, across(contest(9, 40, 40)), NoVerdict),
        (4, with_free(5000, across(contest(4, 4, 4))), Holds),
    ] {
        let limited = limited(limit, contest);
        let ruling = memory::limit(&limited, &instance(16, 10));
        assert_eq!(ruling.verdict, verdict, "{limited:?}");
    }
}

#[test]
fn partitions_are_judged_by_what_each_kind_promises() {
    let apart = Pair {
        noise: ms(0, 2100),
        ..pair(0..16, 16..32, 1000)
    };
    let mut interleaved = pair(0..0, 0..0, 1000);
    (interleaved.quiet_sms.seen, interleaved.noisy_sms.seen) = (vec![0, 2, 9], vec![1, 3, 8]);
    for (case, pair, verdicts) in [
        ("disjoint", pair(0..16, 16..32, 1050), [Holds; 3]),
        ("disjoint sets in one range", interleaved, [Holds; 3]),
        ("slowed", pair(0..16, 16..32, 2000), [DoesNotHold; 3]),
        (
            "same numbers",
            pair(0..16, 0..16, 1000),
            [DoesNotHold, Holds, Holds],
        ),
        (
            "more than granted",
            pair(0..16, 15..40, 1000),
            [DoesNotHold, DoesNotHold, Holds],
        ),
        ("the noise ended early", apart, [NoVerdict; 3]),
        ("no SM reported", pair(0..0, 0..16, 1000), [NoVerdict; 3]),
    ] {
        let green = GreenContexts {
            split: pair.clone(),
            unsplit: pair.clone(),
        };
        let under = |mps| {
            partitions::green(
                &green,
                &Device {
                    mps,
                    ..Device::default()
                },
            )
        };
        let unknown = if case == "same numbers" {
            NoVerdict
        } else {
            verdicts[0]
        };
        assert_eq!(under(None).verdict, unknown, "{case}");
        let rulings = [
            under(Some(false)),
            partitions::mig(&pair),
            partitions::mps(&pair),
        ];
        assert_eq!(rulings.map(|ruling| ruling.verdict), verdicts, "{case}");
    }
}

#[test]
fn each_kind_of_card_meets_only_its_own_expectations() {
    use Sharing::{Exclusive, Mig, Mps, TimeSlicing as Slices};
    let card = |mig, mps, run: TimeSlicing| Measurements {
        devices: vec![Device {
            name: "SYNTHETIC".into(),
            mig,
            mps,
            ..Device::default()
        }],
        neighbours: Some(Outcome::Measured(Neighbours {
            usage: usage(0, 0),
            watch: run.watch_alone.clone(),
        })),
        time_slicing: Some(Outcome::Measured(run)),
        mig_instances: Some(Outcome::NotApplicable(String::new())),
        ..Measurements::default()
    };
    let (off, fair) = (Some(false), || sliced(&[4000; 4]));
    let leaky_mig = Measurements {
        mig_instances: Some(Outcome::Measured(pair(0..16, 0..16, 2000))),
        ..card(true, off, serial())
    };
    let leaky_mps = Measurements {
        memory_limit: Some(Outcome::Measured(limited(8, contest(79, 0, 79)))),
        ..card(false, Some(true), concurrent())
    };
    let cases: [(_, _, &[Sharing]); _] = [
        ("idle", card(false, off, fair()), &[Slices, Exclusive]),
        ("busy", card(false, off, disturbed()), &[Slices]),
        (
            "unfair",
            card(false, off, sliced(&[1000, 2000])),
            &[Exclusive],
        ),
        ("no overlap", card(false, off, serial()), &[Exclusive]),
        ("MPS", card(false, Some(true), concurrent()), &[Mps]),
        ("MPS, no overlap", card(false, Some(true), serial()), &[]),
        ("MPS, but turns", card(false, Some(true), fair()), &[]),
        ("MPS, limit broken", leaky_mps, &[]),
        ("MIG", card(true, off, fair()), &[Slices, Mig]),
        ("MIG, slowed", leaky_mig, &[]),
        ("nothing", Measurements::default(), &[]),
    ];
    for (case, record, expected) in cases {
        let mut met = vec![Slices, Mps, Mig, Exclusive];
        met.retain(|sharing| sharing.objection(&record).is_none());
        assert_eq!(met, expected, "{case}");
    }
}
