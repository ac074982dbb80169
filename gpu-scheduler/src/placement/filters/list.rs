//! The list of all filters, and the code that runs them in order without dynamic dispatch.

use gpu_types::cluster::Node;

use super::filter::{Candidate, Case, Filter};
use crate::placement::fit::Rules;

/// Why a node takes no worker, or no more: a filter's number in the list, and its cause.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Obstacle(u8, pub u8);

/// How many workers a node takes, which is at least one.
#[derive(Clone, Copy)]
pub struct Slots {
    pub count: u64,
    /// What runs out first.
    pub limit: Obstacle,
}

/// A filter that is in the list.
pub trait Listed: Filter {
    const OBSTACLE: Obstacle;
}

impl Slots {
    #[inline(always)]
    fn apply<F: Listed>(&mut self, on: &Candidate) -> Result<(), Obstacle> {
        let count = F::slots(on, self.count);
        if count < self.count {
            (self.count, self.limit) = (count, Obstacle(F::OBSTACLE.0, F::cause(on, count)));
        }
        if count == 0 { Err(self.limit) } else { Ok(()) }
    }
}

macro_rules! filters {
    ([$($first:ty = $a:literal,)*] [$($then:ty = $b:literal,)*]) => {
        filters!(all: $($first = $a,)* $($then = $b,)*);

        /// Counts up to `most` slots. `verdict` is the cached result of [`judge`].
        #[inline(always)]
        pub fn count(on: &Candidate, most: u64, verdict: impl Fn() -> Result<(), Obstacle>) -> Result<Slots, Obstacle> {
            let mut slots = Slots { count: most, limit: super::gpus::Gpus::OBSTACLE };
            $(slots.apply::<$first>(on)?;)*
            verdict().or_else(|it| if !on.now && it.passes_with_time() { Ok(()) } else { Err(it) })?;
            $(slots.apply::<$then>(on)?;)*
            Ok(slots)
        }
    };
    (all: $($filter:ty = $number:literal,)*) => {
        $(impl Listed for $filter {
            const OBSTACLE: Obstacle = Obstacle($number, 0);
        })*

        /// The first filter to refuse a Node. One that passes with time counts only if no other does.
        pub fn judge(rules: &Rules, node: &Node) -> Result<(), Obstacle> {
            for passes in [false, true] {
                $(if <$filter>::PASSES_WITH_TIME == passes && !<$filter>::accepts(rules, node) {
                    return Err(<$filter>::OBSTACLE);
                })*
            }
            Ok(())
        }

        #[deny(unreachable_patterns, reason = "two filters must not have one number")]
        impl Obstacle {
            pub fn passes_with_time(self) -> bool {
                match self.0 {
                    $($number => <$filter>::PASSES_WITH_TIME,)*
                    _ => unreachable!("only listed filters make obstacles"),
                }
            }

            pub fn words(self, case: &Case) -> String {
                match self.0 {
                    $($number => <$filter>::words(case),)*
                    _ => unreachable!("only listed filters make obstacles"),
                }
            }
        }
    };
}

// A node is counted under the first filter here that refuses it, except that refusals by `accepts`
// come between the two groups. A message lists obstacles in the order of their numbers.
filters! {
    [super::gpus::GpuProduct = 17,]
    [
        super::health::Exists = 18,
        super::node_selector::OperatingSystem = 13,
        super::node_selector::NodeSelector = 11,
        super::taints::Taints = 12,
        super::topology_labels::TopologyLabels = 14,
        super::volumes::VolumeReach = 15,
        super::health::Ready = 8,
        super::taints::Cordon = 9,
        super::taints::ConditionTaints = 10,
        super::gpus::Divisible = 16,
        super::gpus::Gpus = 0,
        super::resources::Cpu = 1,
        super::resources::Memory = 2,
        super::resources::Pods = 3,
        super::resources::OtherResources = 4,
        super::host_ports::HostPorts = 5,
        super::volumes::VolumeNode = 7,
        super::volumes::AttachLimit = 6,
    ]
}
