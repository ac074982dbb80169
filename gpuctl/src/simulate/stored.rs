//! Keeps the GpuJobs of a run. A decoded one takes about 3 KB however little it says, so beyond a budget
//! they are kept as JSON, and decoded whenever they are needed.

use std::borrow::Cow;

use gpu_types::GpuJob;

/// How many maps the jobs that stay decoded have in all. Each may be a large struct, and a plain job has four.
const MAX_DECODED_MAPS: usize = 400_000;
/// A sweep repeats its manifest for each index, so the size of the files does not bound this.
const MAX_BYTES: usize = 1 << 30;

pub enum StoredJob {
    Decoded(Box<GpuJob>),
    Json(Box<str>),
}

impl StoredJob {
    pub fn get(&self) -> Cow<'_, GpuJob> {
        match self {
            Self::Decoded(job) => Cow::Borrowed(job),
            Self::Json(json) => Cow::Owned(serde_json::from_str(json).expect("a GpuJob wrote it")),
        }
    }

    pub fn get_mut(&mut self) -> &mut GpuJob {
        if let Self::Json(_) = self {
            *self = Self::Decoded(Box::new(self.get().into_owned()));
        }
        match self {
            Self::Decoded(job) => job,
            Self::Json(_) => unreachable!("it has just been decoded"),
        }
    }
}

/// What the jobs so far take.
#[derive(Default)]
pub struct Store {
    maps: usize,
    bytes: usize,
}

impl Store {
    pub fn keep(&mut self, job: GpuJob) -> Result<StoredJob, String> {
        let json = serde_json::to_string(&job).map_err(|why| why.to_string())?;
        self.bytes += json.len();
        if self.bytes > MAX_BYTES {
            let max = MAX_BYTES >> 30;
            return Err(format!(
                "a run's jobs take at most {max} GiB as JSON: simulate fewer or shorter ones"
            ));
        }
        self.maps += json.matches('{').count();
        Ok(match self.maps <= MAX_DECODED_MAPS {
            true => StoredJob::Decoded(Box::new(job)),
            false => StoredJob::Json(json.into()),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_job_beyond_the_budget_is_the_same_job() {
        let text = r#"{"apiVersion": "gpucloud.dev/v1", "kind": "GpuJob", "metadata": {"name": "a"},
            "spec": {"image": "i", "share": {"fraction": 0.333}, "preemptible": false, "timeLimit": "2h",
                     "resources": {"requests": {"cpu": 2}}, "after": [{"job": "b"}],
                     "template": {"spec": {"tolerations": [{"operator": "Exists"}]}}},
            "status": {"phase": "Running", "restarts": 2, "startTime": "2027-01-01T00:00:00Z"}}"#;
        let job: GpuJob = serde_json::from_str(text).unwrap();
        let mut store = Store::default();
        assert!(matches!(store.keep(job.clone()), Ok(StoredJob::Decoded(_))));

        store.maps = MAX_DECODED_MAPS;
        let mut stored = store.keep(job.clone()).unwrap();
        assert!(matches!(stored, StoredJob::Json(_)));
        assert_eq!(*stored.get(), job);
        stored.get_mut().spec.workers = 3;
        assert_eq!(stored.get().spec.workers, 3);

        store.bytes = MAX_BYTES;
        assert!(store.keep(job).is_err_and(|why| why.contains("1 GiB")));
    }
}
