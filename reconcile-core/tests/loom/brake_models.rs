//! Models of the brake, together with the queue.

use std::sync::Arc;
use std::task::Waker;
use std::time::Instant;

use loom::thread::spawn;

use crate::brake::{Bodies, Brake, Cause, FREE_RUNS, Verdict, Written};
use crate::cache::Version;
use crate::key::Key;
use crate::shared::{Found, Shared};
use crate::state::{Outcome, Priority, Request};

struct Controller {
    brake: Brake,
    queue: Arc<Shared<Key>>,
    key: Key,
    now: Instant,
}

impl Controller {
    /// One whose key is in a hot loop, and has just written version `FREE_RUNS + 1`.
    fn braked() -> Arc<Self> {
        let it = Self {
            brake: Brake::new(|_, _| Some(".status".into())),
            queue: Shared::new(),
            key: Key::cluster("a"),
            now: Instant::now(),
        };
        for version in 1..=u64::from(FREE_RUNS) + 1 {
            it.brake
                .note(&it.key, &Cause::Own(&Version::Small(version - 1)));
            it.brake.judge(&it.key, it.now);
            it.finish(version);
        }
        assert_eq!(it.brake.hot_loops().len(), 1);
        Arc::new(it)
    }

    fn finish(&self, version: u64) {
        let written = Written {
            resource: "things".into(),
            key: self.key.clone(),
            version: Some(Version::Small(version)),
            bodies: Some(Bodies {
                sent: "".into(),
                answer: "".into(),
                is_status: true,
            }),
        };
        self.brake.finish(&self.key, vec![written], None, self.now);
    }

    /// As an informer does.
    fn deliver(&self, version: u64) {
        self.brake
            .note(&self.key, &Cause::Own(&Version::Small(version)));
        let request = Request::now(Priority::Normal, "model");
        self.queue.add([(self.key.clone(), request)], self.now);
    }

    /// As a worker does while the clock stands still. Says whether it would reconcile.
    fn work(&self) -> bool {
        let Found::Key(held) = self.queue.waiter().look(Waker::noop(), self.now) else {
            return false;
        };
        let Verdict::PutOff(due) = self.brake.judge(&self.key, self.now) else {
            return true;
        };
        held.again(Outcome::NotRun, "model", Some(due));
        false
    }
}

#[test]
fn a_users_change_that_races_an_echo_is_never_put_off() {
    loom::model(|| {
        let controller = Controller::braked();
        controller.deliver(u64::from(FREE_RUNS) + 1);
        let informer = controller.clone();
        let user = spawn(move || informer.deliver(1000));
        let has_run = controller.work();
        user.join().unwrap();
        assert!(has_run || controller.work());
    });
}

#[test]
fn an_echo_that_overtakes_its_writes_answer_is_still_put_off() {
    loom::model(|| {
        let controller = Controller::braked();
        let informer = controller.clone();
        let echo = spawn(move || informer.deliver(1000));
        controller.finish(1000);
        echo.join().unwrap();
        assert!(!controller.work());
    });
}
