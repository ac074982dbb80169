//! Other projects' real controllers run their own samples against the operator.
//!
//! docs/contributors/testing.md says where the programs and the samples come from. `owners` has the twins of these
//! tests that need neither.
//!
//! | File | Job |
//! |---|---|
//! | `isolation` | Runs a test again where there is no network but loopback |
//! | `projects` | How each project's controller is installed and started |
//! | `site` | A control plane with some of those controllers |
//! | `history` | Records every state of a kind's objects |
//! | `trial` | Takes one sample through start, preemption and completion |
//! | The others | One project's tests each |

mod autoscalers;
mod history;
mod isolation;
mod jobset;
mod kuberay;
mod kueue;
mod lws;
mod mpi;
mod projects;
mod site;
mod trainer;
mod trial;
