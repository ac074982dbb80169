//! Reads and writes everything that the operator stores in the cluster for its successors.
//!
//! | Stored in | Holds | See |
//! |---|---|---|
//! | A GpuJob's `status.placement` | Where its attempt runs | [`JobRecord`] |
//! | Its `status.queue`, `maxTimeLimit`, `preemptible` and `startTime` | What its queue granted, and since when | [`job_admission`], [`job_bound_at`] |
//! | Its `status.firstStartTime` | Since when it has kept its room through restarts | [`job_first_bound_at`] |
//! | Its `status.succeededRanks` | Which workers of an attempt that has no placement any more had succeeded | [`job_succeeded_ranks`] |
//! | Its condition [`OVERSTAYED`] | When it went to the back of its queue | [`job_queued_at`] |
//! | Its `status.reservation`, or a pod's [`RESERVATION`] | The nodes kept for a waiting gang | [`decode_nomination`] |
//! | A bound pod's [`ADMISSION`] and [`CHARGED_TO`] | What its queue granted | [`PodAdmission`] |
//! | A bound pod's [`PLACEMENT`] | Where the pods that are bound with it go | [`PodPlacement`] |
//! | A bound pod's [`ACCOUNTING`] | Whose use it is | [`PodAccounting`] |
//! | Another workload's [`SUSPENDED`] | That it is to be resumed | [`Suspension`] |
//! | A GpuQueue's `status.recentUse` | Its average usage | [`RecordedUse`] |
//! | A Node's annotation `gpucloud.dev/suspect` | Why it is avoided, and until when | [`Suspicion`] |
//!
//! Every release must read what earlier ones wrote, so each format has a test with its stored text.

mod accounting;
mod job;
mod nomination;
mod owner;
mod pod;
mod queue;
mod suspicion;
mod values;

pub use accounting::{ACCOUNTING, PodAccounting};
pub use job::{
    Ending, EndingCause, JobRecord, OVERSTAYED, Unreadable, encode_succeeded_ranks, job_admission,
    job_bound_at, job_first_bound_at, job_preemptions, job_queued_at, job_succeeded_ranks,
    set_job_admission,
};
pub use nomination::{
    RESERVATION, decode_nomination, encode_nomination, job_nomination, pod_reservation,
    reservation_for_pod,
};
pub use owner::{SUSPENDED, Suspension, TIMED_OUT};
pub use pod::{
    ADMISSION, CHARGED_TO, PLACEMENT, PodAdmission, PodPlacement, created_at, recorded_queue,
};
pub use queue::{RecordedUse, encode_recent_use, quantity, recent_use};
pub use suspicion::Suspicion;
pub use values::{from_time, to_time};
