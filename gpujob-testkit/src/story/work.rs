//! The story's jobs and pods.

use kube::api::DeleteParams;
use serde_json::{Value, json};

use super::cluster::TEAMS;
use super::{RUNS_FOR, STARTS_IN, STOPS_IN, Story, has_ended, is_live, name_of};

const GANG: &str = "gpucloud.dev/gang";

impl Story {
    fn seconds(&mut self, percent_of_pace: u32) -> u32 {
        let most = self.setting.pace * percent_of_pace / 100;
        self.random.u32(1..=most.max(1))
    }

    fn pick<T, const N: usize>(&mut self, choices: [T; N]) -> T {
        self.random.choice(choices).unwrap()
    }

    fn team(&mut self) -> Option<&'static str> {
        Some(self.pick(TEAMS)).filter(|_| self.setting.queues)
    }

    fn draw_script(&mut self, may_run_for_ever: bool) -> Value {
        let mut notes = json!({});
        if !(may_run_for_ever && self.one_in(4)) {
            notes[RUNS_FOR] = json!(self.seconds(100).to_string());
        }
        for (key, percent) in [(STARTS_IN, 10), (STOPS_IN, 40)] {
            if self.one_in(2) {
                notes[key] = json!(self.seconds(percent).to_string());
            }
        }
        notes
    }

    fn draw_spec(&mut self) -> Value {
        let workers = self.random.u32(1..=4);
        let mut spec = json!({
            "image": "train:1",
            "workers": workers,
            "gpus": self.pick([0, 1, 1, 2, 2, 2, 4, 4]),
            "priority": self.pick([0, 0, 1, 2]),
            "preemptible": !self.one_in(8),
            "maxRestarts": self.random.u32(0..=2),
            "resources": {"requests": {"cpu": self.pick(["500m", "1", "4"])}},
            "template": {"metadata": {"annotations": self.draw_script(true)}},
        });
        if let Some(team) = self.team() {
            spec["queue"] = json!(team);
        }
        if self.one_in(3) {
            spec["timeLimit"] = json!(format!("{}s", self.seconds(300)));
        }
        if self.one_in(8) {
            spec["ttlAfterFinished"] = json!(format!("{}s", self.seconds(50)));
        }
        match self.random.u32(..8) {
            0 | 1 => spec["minWorkers"] = json!(self.random.u32(1..=workers)),
            2 => {
                spec["gpus"] = json!(self.random.u32(1..=2));
                spec["topology"] = json!({"required": "rack"});
            }
            3 | 4 if self.setting.shares => {
                (spec["gpus"], spec["workers"]) = (json!(1), json!(workers.min(2)));
                spec["share"] = self.pick([
                    json!({"memory": "3Gi"}),
                    json!({"memory": "9Gi"}),
                    json!({"mig": "2g.20gb"}),
                ]);
            }
            5 => self.draw_roles(&mut spec),
            6 => spec["framework"] = json!("MPI"),
            _ => {}
        }
        if spec["timeLimit"].is_string() && self.one_in(3) {
            spec["onTimeLimit"] = json!("Requeue");
        }
        if self.one_in(8) {
            let (last, parallel) = (self.random.u32(1..=3), self.random.u32(1..=2));
            spec["array"] = json!({"indexes": format!("0-{last}"), "parallel": parallel});
        }
        if self.one_in(5)
            && let Some(job) = self.recent_job()
        {
            spec["after"] = json!([{"job": job, "on": self.pick(["Succeeded", "Finished"])}]);
        }
        spec
    }

    fn draw_roles(&mut self, spec: &mut Value) {
        let mut roles = json!([
            {"name": "chief", "workers": 1, "gpus": 0},
            {"name": "learner", "workers": 2, "minWorkers": self.random.u32(1..=2), "gpus": 2},
            {"name": "sampler", "workers": 3, "minWorkers": self.random.u32(1..=3), "gpus": 1},
        ]);
        match self.random.u32(..4) {
            0 => roles[1]["topology"] = json!({"required": "rack"}),
            1 => spec["topology"] = json!({"required": "rack"}),
            2 if self.setting.shares => roles[2]["share"] = json!({"memory": "3Gi"}),
            _ => {}
        }
        spec["roles"] = roles;
        if let Some(role) = self.pick([None, Some("chief"), Some("learner")]) {
            spec["completesWith"] = json!(role);
        }
    }

    /// Half of all names are those of earlier jobs, if these have gone.
    pub(super) async fn submit(&mut self) {
        let old = format!("job-{}", self.random.usize(..=self.serial));
        let name = match self.jobs.contains_key(&old) || self.one_in(2) {
            true => self.new_name("job"),
            false => old,
        };
        let spec = self.draw_spec();
        self.submit_as(name, spec).await;
    }

    pub(super) async fn submit_as(&mut self, name: String, spec: Value) {
        tracing::info!("story: submits {name}: {spec}");
        // Each workload has a user of its own, so that its accounts can be checked by themselves.
        let metadata =
            json!({"name": name, "annotations": {"submitter.gpucloud.dev/gpujob": name}});
        let job = json!({"apiVersion": "gpucloud.dev/v1", "kind": "GpuJob", "metadata": metadata, "spec": spec});
        if self.create("gpujobs", &job).await.is_some() {
            self.jobs.insert(name, spec);
        }
    }

    /// One of the last few jobs, since in a long story the others have finished.
    fn recent_job(&mut self) -> Option<String> {
        let mut names = Vec::from_iter(self.jobs.keys().cloned());
        names.sort_by_key(String::len);
        let recent = names.len().saturating_sub(5 * self.setting.racks);
        self.random.choice(names.split_off(recent))
    }

    pub(super) async fn edit(&mut self) {
        let Some(name) = self.recent_job() else {
            return;
        };
        let spec = &self.jobs[&name];
        let (is_suspended, is_share) = (spec["suspend"] == true, spec["share"].is_object());
        let patch = match self.random.u32(..7) {
            _ if is_suspended => json!({"suspend": false}),
            0 | 1 => json!({"suspend": true}),
            2 if !is_share => json!({"gpus": self.random.u32(1..=2)}),
            3 => json!({"workers": self.random.u32(1..=2), "minWorkers": null}),
            4 => json!({"queue": self.team()}),
            5 => json!({"timeLimit": format!("{}s", self.seconds(300))}),
            _ => json!({"priority": self.random.u32(..4), "preemptible": !self.one_in(4)}),
        };
        self.jobs.get_mut(&name).unwrap()["suspend"] = json!(patch["suspend"] == true);
        self.patch("gpujobs", &name, patch).await;
    }

    pub(super) async fn delete_job(&mut self) {
        if let Some(name) = self.recent_job() {
            self.jobs.remove(&name);
            let params = self.pick([DeleteParams::background(), DeleteParams::foreground()]);
            self.delete("gpujobs", &name, params).await;
        }
    }

    pub(super) async fn fail_worker(&mut self) {
        let mut pods = self.list("pods").await;
        pods.retain(is_live);
        if let Some(pod) = self.random.choice(pods) {
            tracing::info!("story: fails {}", name_of(&pod));
            self.exit(&pod, 1).await;
        }
    }

    pub(super) async fn exit(&self, pod: &Value, code: i32) {
        // The pod may have gone meanwhile.
        let _ = (self.kubelets.exit(&self.namespace, name_of(pod), code)).await;
    }

    fn draw_pod(&mut self, may_run_for_ever: bool) -> Value {
        let limits = json!({"nvidia.com/gpu": self.random.u32(1..=2), "cpu": 1});
        json!({
            "metadata": {"annotations": self.draw_script(may_run_for_ever)},
            "spec": {
                "restartPolicy": "Never",
                "containers": [{"name": "c", "image": "i", "resources": {"limits": limits}}],
            },
        })
    }

    /// A pod of another scheduler's, which competes for the same cards.
    pub async fn start_rival(&mut self) {
        let mut pod = self.draw_pod(false);
        pod["metadata"]["name"] = json!(self.new_name("rival"));
        if !self.setting.kube_scheduler {
            pod["spec"]["nodeName"] = json!(self.any_plain_node());
        }
        tracing::info!("story: creates {pod}");
        self.create("pods", &pod).await;
    }

    pub(super) async fn start_gang(&mut self) {
        let (name, size) = (self.new_name("gang"), self.random.usize(1..=3));
        // It stands for the batch Job, without which the garbage collector would take the pods.
        let owner = json!({"metadata": {"name": name}});
        let Some(owner) = self.create("configmaps", &owner).await else {
            return;
        };
        let uid = &owner["metadata"]["uid"];
        let mut pod = self.draw_pod(true);
        pod["metadata"]["ownerReferences"] = json!([
            {"apiVersion": "v1", "kind": "ConfigMap", "name": name, "uid": uid, "controller": true},
        ]);
        pod["spec"]["schedulerName"] = json!("gpujob");
        pod["metadata"]["labels"] = json!({GANG: name});
        if let Some(team) = self.team() {
            pod["metadata"]["labels"]["gpucloud.dev/queue"] = json!(team);
        }
        let notes = &mut pod["metadata"]["annotations"];
        notes["submitter.gpucloud.dev/pod"] = json!(name);
        notes["gpucloud.dev/gang-size"] = json!(size.to_string());
        notes["gpucloud.dev/priority"] = json!(self.pick(["0", "1", "2"]));
        tracing::info!("story: starts {name}: {pod}");
        self.gangs.insert(name, (pod, size));
        self.replace_members().await;
    }

    /// As a batch Job does: replaces pods that have failed or are going, and cleans up at the end.
    pub(super) async fn replace_members(&mut self) {
        if self.gangs.is_empty() {
            return;
        }
        let pods = self.list("pods").await;
        for (gang, (mut pod, size)) in self.gangs.clone() {
            let members = pods
                .iter()
                .filter(|it| it["metadata"]["labels"][GANG] == gang);
            let is_done = |it: &&Value| it["status"]["phase"] == "Succeeded";
            if members.clone().filter(is_done).count() >= size {
                for member in members {
                    self.delete("pods", name_of(member), Default::default())
                        .await;
                }
                self.gangs.remove(&gang);
                continue;
            }
            let stays = |it: &&Value| it["metadata"]["deletionTimestamp"].is_null();
            let counts = |it: &&Value| is_done(it) || (stays(it) && !has_ended(it));
            for _ in members.filter(counts).count()..size {
                pod["metadata"]["name"] = json!(self.new_name(&gang));
                self.create("pods", &pod).await;
            }
        }
    }
}
