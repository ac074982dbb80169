//! The real control planes that tests borrow. Nodes belong to no namespace, so each serves one test at a time.

use std::ops::Deref;
use std::sync::Mutex;

use gpujob_testkit::chart;
use reconcile_testkit::ControlPlane;
use tokio::sync::{Semaphore, SemaphorePermit};

/// Tests on a real server mostly wait, so several run at once. Each control plane takes about 400 MB.
static PERMITS: Semaphore = Semaphore::const_new(4);
static IDLE: Mutex<Vec<&'static ControlPlane>> = Mutex::new(Vec::new());

/// A control plane that has the chart. The next test gets it when this is dropped.
pub struct Borrowed {
    plane: &'static ControlPlane,
    _permit: SemaphorePermit<'static>,
}

pub async fn borrow() -> Option<Borrowed> {
    let _permit = PERMITS.acquire().await.unwrap();
    let idle = IDLE.lock().unwrap().pop();
    let plane = match idle {
        Some(plane) => plane,
        None => {
            let plane = ControlPlane::builder().start_for_test().await?;
            chart::install(&plane);
            Box::leak(plane.into())
        }
    };
    Some(Borrowed { plane, _permit })
}

impl Deref for Borrowed {
    type Target = ControlPlane;

    fn deref(&self) -> &ControlPlane {
        self.plane
    }
}

impl Drop for Borrowed {
    fn drop(&mut self) {
        IDLE.lock().unwrap().push(self.plane);
    }
}
