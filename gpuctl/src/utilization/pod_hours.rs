//! Whose each pod was and for how long it held GPUs, from the operator's gauge `gpujob_pod_gpus`.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::ops::RangeInclusive;

use super::Prometheus;

pub const HOUR: i64 = 3600;

/// A workload on one type of card.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Holding {
    pub namespace: String,
    /// A GpuJob's name, or else `kind/name`.
    pub workload: String,
    pub queue: String,
    pub user: String,
    pub r#type: String,
}

/// One series of the gauge. A pod has another after each change of leader.
pub struct PodHours {
    pub holding: Holding,
    pub pod: String,
    pub hours: Vec<PodHour>,
}

pub struct PodHour {
    /// The Unix time at which the hour ends.
    pub end: i64,
    pub gpus: f64,
    /// For what part of the hour the pod held them.
    pub part: f64,
}

impl Prometheus {
    /// The pods of the hours that end at these times, with no minute counted twice or after `now`.
    pub(super) async fn pod_hours(
        &self,
        ends: RangeInclusive<i64>,
        now: i64,
    ) -> anyhow::Result<Vec<PodHours>> {
        let mut pods = self.read_gauge("gpujob_pod_gpus", ends).await?;
        // Two leaders may report a pod at once, and its last sample holds for five minutes of the future.
        // The query that allows for both costs several times as much, so only such hours get it.
        let (mut seen, mut doubtful) = (HashSet::new(), BTreeSet::new());
        for it in &pods {
            let ends = it.hours.iter().map(|hour| hour.end);
            let pod = (&it.holding.namespace, &it.pod);
            doubtful.extend(ends.filter(|end| *end > now || !seen.insert((pod, *end))));
        }
        for it in &mut pods {
            it.hours.retain(|hour| !doubtful.contains(&hour.end));
        }
        let exact = format!(
            "(max by(workload_namespace,workload_pod,workload,queue,user,type)(gpujob_pod_gpus) \
             and on() vector(time()) < {now})"
        );
        for end in doubtful {
            pods.extend(self.read_gauge(&exact, end..=end).await?);
        }
        Ok(pods)
    }

    async fn read_gauge(
        &self,
        gauge: &str,
        ends: RangeInclusive<i64>,
    ) -> anyhow::Result<Vec<PodHours>> {
        // The offset puts each minute into one hour, both where ranges include their start and where,
        // as in Prometheus 3, they do not.
        let queries =
            ["count", "max"].map(|it| format!("{it}_over_time({gauge}[1h:1m] offset 1s)"));
        let [minutes, gpus] =
            (queries.each_ref()).map(|it| self.query_range(it, ends.clone(), HOUR));
        let (minutes, gpus) = tokio::try_join!(minutes, gpus)?;
        let gpus = HashMap::<_, _>::from_iter(gpus.iter().map(|it| (&it.labels, it)));
        let pods = minutes.iter().filter_map(|series| {
            let gpus = HashMap::<_, _>::from_iter(gpus.get(&series.labels)?.samples());
            let hours = series.samples().filter_map(|(end, minutes)| {
                let (gpus, part) = (*gpus.get(&end)?, minutes / 60.0);
                Some(PodHour { end, gpus, part })
            });
            let label = |name: &str| series.labels.get(name).cloned().unwrap_or_default();
            Some(PodHours {
                holding: Holding {
                    namespace: label("workload_namespace"),
                    workload: label("workload"),
                    queue: label("queue"),
                    user: label("user"),
                    r#type: label("type"),
                },
                pod: label("workload_pod"),
                hours: hours.collect(),
            })
        });
        Ok(pods.collect())
    }
}
