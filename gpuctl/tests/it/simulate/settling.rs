//! With unchanged demand the evictions stop, and no job is left holding room that it never uses.
//!
//! Several outcomes are right in each of these, so they are no scenario files.

use super::{job, node, queue, simulate_yaml};

const DAY: u64 = 86_400;

/// A node with 8 GPUs of this type, and 40 CPUs.
fn host(name: &str, product: &str) -> String {
    let labels = format!("labels: {{nvidia.com/gpu.product: NVIDIA-{product}}}, annotations");
    let node = node(name, "").replace("annotations", &labels);
    node.replace("cpu: 8", "cpu: 40")
}

/// Jobs are given by queue, workers, GPUs and CPUs for each worker, and the rest of the spec. They never
/// end, and each in turn is the one that comes last.
fn assert_settles(cluster: &[String], jobs: &[(&str, u32, u32, u32, &str)]) {
    for last in 0..jobs.len() {
        let mut documents = cluster.to_vec();
        for (at, (queue, workers, gpus, cpus, rest)) in jobs.iter().enumerate() {
            let requests = format!("resources: {{requests: {{cpu: {cpus}}}}}");
            let spec =
                format!("queue: {queue}, workers: {workers}, gpus: {gpus}, {requests}, {rest}");
            let submitted = if at == last { 400 } else { 0 };
            let script = format!("stops-in=25s submit-at={submitted}s");
            documents.push(job(&format!("j{at}"), &spec, &script));
        }
        let result = simulate_yaml(&documents, "--until 3d").json(0);
        let results = result["jobs"].as_array().unwrap();
        let attempts = (results.iter()).flat_map(|job| job["attempts"].as_array().unwrap());
        let ends = Vec::from_iter(attempts.filter_map(|attempt| attempt["end"].as_u64()));
        assert!(ends.len() <= 2 * jobs.len(), "j{last} last: {ends:?}");
        assert!(ends.iter().all(|end| *end < DAY), "j{last} last: {ends:?}");
        assert!(results.iter().any(|job| job["state"] == "Running"));
        for job in results {
            assert_ne!(job["reason"], "Preempting", "j{last} last: {job}");
        }
    }
}

#[test]
fn a_guarantee_a_priority_and_a_share_do_not_chase_each_other() {
    let cluster = [
        host("n1", "L4"),
        host("n2", "L4"),
        queue("owner", "guarantee: {gpu: 4}"),
        queue("guest", "weight: 4"),
    ];
    let jobs = [
        ("guest", 4, 2, 10, ""),
        ("guest", 1, 1, 1, ""),
        ("owner", 1, 2, 28, ""),
        ("owner", 1, 5, 1, ""),
        ("owner", 1, 3, 28, "priority: 7"),
    ];
    assert_settles(&cluster, &jobs);
}

#[test]
fn nor_do_queues_whose_guarantees_name_unlike_resources() {
    let cluster = [
        host("n1", "L4"),
        host("n2", "L4"),
        host("n3", "L4"),
        queue("cards", "guarantee: {gpu: 7}"),
        queue("both", "guarantee: {gpu: 5, cpu: 36}"),
    ];
    let jobs = [
        ("both", 2, 3, 18, ""),
        ("both", 1, 2, 30, ""),
        ("cards", 2, 0, 28, ""),
        ("cards", 3, 2, 2, ""),
        ("cards", 1, 4, 20, "priority: 3"),
    ];
    assert_settles(&cluster, &jobs);
}

#[test]
fn nor_do_departments_that_are_guaranteed_different_types() {
    let cluster = [
        host("n1", "H200"),
        host("n2", "L4"),
        queue("east", "guarantee: {gpu/H200: 5}"),
        queue("west", "guarantee: {gpu/L4: 2}"),
        queue("east-1", "parent: east"),
        queue("east-2", "parent: east"),
        queue("west-1", "parent: west"),
    ];
    let jobs = [
        ("east-1", 3, 1, 1, ""),
        ("east-1", 2, 4, 1, ""),
        ("east-1", 1, 2, 1, ""),
        ("west-1", 2, 2, 1, ""),
        ("east-2", 3, 1, 1, ""),
    ];
    assert_settles(&cluster, &jobs);
}

#[test]
fn guarantees_under_a_parent_without_one_leave_no_job_preempting() {
    let cluster = [
        host("n1", "L4"),
        host("n2", "L4"),
        queue("department", ""),
        queue("inside", "parent: department, guarantee: {gpu: 2}"),
        queue("scavenger", "parent: department, weight: 0"),
        queue("beside", ""),
        queue("apart", "weight: 2"),
    ];
    let jobs = [
        ("inside", 2, 3, 10, ""),
        ("beside", 1, 1, 30, ""),
        ("scavenger", 2, 2, 6, ""),
        ("inside", 3, 1, 20, "priority: 4"),
        ("apart", 1, 2, 2, ""),
    ];
    assert_settles(&cluster, &jobs);
}
