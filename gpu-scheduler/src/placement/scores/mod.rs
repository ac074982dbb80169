//! What ranks the nodes that pass the filters.
//!
//! To add a score, implement [`Score`] in a new file and name it in the list below.

mod fragmentation;
mod prefer_no_schedule;
mod score;
mod spare_gpu_nodes;

pub use fragmentation::{CPU_CLASSES, cpu_class};
pub use score::{Score, Spot};

use super::fit::Fit;
use crate::cluster::{Cluster, ProductId};

macro_rules! scores {
    ($($module:ident::$score:ident,)*) => {
        /// Every score. Costs are summed without dynamic dispatch.
        #[derive(Default)]
        pub struct Scores {
            $($module: $module::$score,)*
        }

        impl Scores {
            pub fn all(&self) -> impl Iterator<Item = &dyn Score> {
                [$(&self.$module as &dyn Score,)*].into_iter()
            }

            pub fn all_mut(&mut self) -> impl Iterator<Item = &mut dyn Score> {
                [$(&mut self.$module as &mut dyn Score,)*].into_iter()
            }

            #[inline]
            pub fn cost(&self, fit: &Fit, spot: Spot, cluster: &Cluster) -> i64 {
                0 $(+ self.$module.cost(fit, spot, cluster))*
            }

            pub fn sharing_cost(&self, product: ProductId, free: u16, taken: u16) -> i64 {
                0 $(+ self.$module.sharing_cost(product, free, taken))*
            }
        }
    };
}

// A gang first tries the nodes that are left by all scores that narrow. It then gives those scores
// up one by one, from the top of this list.
scores! {
    spare_gpu_nodes::SpareGpuNodes,
    prefer_no_schedule::PreferNoSchedule,
    fragmentation::Fragmentation,
}
