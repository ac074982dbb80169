//! `gpuctl mig plan` for named profiles, and on dumps.

use super::*;

fn plan(arguments: &str, objects: &[Value]) -> Value {
    let plan = run(&format!("mig plan -o json {arguments}"), &dump(objects)).json(0);
    if let Some(config) = plan["config"].as_str() {
        let checked = run("sharing check -o json -", config).json(0);
        assert_eq!(checked["findings"], json!([]), "{config}");
    }
    plan
}

fn h100(name: &str, cards: u32, strategy: &str) -> Value {
    node(
        name,
        &format!("{H100} gpu.count={cards} mig.strategy={strategy}"),
        &format!("gpu={cards}"),
    )
}

#[test]
fn the_config_names_every_card_of_each_node() {
    let arguments = "3g.40gb=5 1g.10gb --cards 2";
    let made = plan(arguments, &[]);
    let pair = "3g.40gb@0 3g.40gb@4";
    assert_eq!(
        cards(&made),
        [
            &format!("- 0: {pair}"),
            &format!("- 1: {pair}"),
            "- 0: 1g.10gb@3 3g.40gb@4",
            "- 1:"
        ]
    );
    let config = run(&format!("mig plan --config-only {arguments}"), "").stdout;
    assert_eq!(config, made["config"]);
    assert!(
        config.contains("- devices: [1]\n      mig-enabled: false\n"),
        "{config}"
    );
    for node in made["nodes"].as_array().unwrap() {
        assert!(config.contains(&format!("\n  {}:\n", node["config"].as_str().unwrap())));
    }
}

#[test]
fn the_mig_manager_is_given_only_idle_cards_to_change() {
    let made = plan("3g.40gb --busy 0=3g.40gb@4", &[]);
    assert_eq!(cards(&made), ["- 0: 3g.40gb@4", "- 1: 3g.40gb@4"]);
    run("mig plan 3g.40gb --busy 0=3g.40gb@4 --cards 1", "").fails_with(&["takes 2 cards"]);

    let made = plan("3g.40gb --busy 0=3g.40gb@4 --in-place", &[]);
    assert_eq!(cards(&made), ["- 0: 3g.40gb@0 3g.40gb@4"]);
    assert_eq!(made["config"], Value::Null);
    assert_eq!(
        made["commands"],
        json!(["nvidia-smi mig -i 0 -cgi 3g.40gb:0 -C"])
    );
}

#[test]
fn the_drawing_shows_slices_and_an_unverified_table_is_named() {
    let text = run("mig plan 3g.90gb 2g.45gb", "").stdout;
    let card = "card 0 |   .   |   .   |    2g.45gb    |            3g.90gb            |";
    assert!(
        text.contains(card) && text.contains("B200 are unverified"),
        "{text}"
    );
}

#[test]
fn bad_requests_say_what_would_work() {
    for (arguments, says) in [
        ("1g.10gb", "say which with --gpu-type"),
        (
            "1g.5gb --gpu-type H100-80GB",
            "H100-80GB has 1g.10gb, 1g.10gb+me, 1g.20gb",
        ),
        ("1g.5gb --gpu-type T4", "no MIG table"),
        ("1g.5gb 3g.40gb", "no one model"),
        ("3g", "as in 3g.40gb"),
        ("3g.40gb=0", "from 1 to"),
        ("3g.40gb --busy 0=3g.40gb@2", "only at one of [0, 4]"),
        ("3g.40gb --busy 0=3g.40gb@0,1g.10gb@1", "collides"),
    ] {
        let ran = run(&format!("mig plan {arguments}"), "");
        assert!(
            ran.code == Some(2) && ran.stderr.contains(says),
            "{arguments}: {ran:?}"
        );
    }
}

#[test]
fn an_unfamiliar_memory_figure_keeps_its_spelling() {
    let made = run("mig plan -o json 3g.39gb --gpu-type nvidia-a100-80gb", "").json(0);
    assert_eq!(cards(&made), ["- 0: 3g.39gb@4"]);
}

#[test]
fn waiting_work_is_planned_on_idle_nodes_only() {
    let with_status = |name, status, reason| {
        let mut job = job(name, 1, json!({"mig": "7g.80gb"}));
        let admitted = json!({"type": "Admitted", "status": status, "reason": reason, "message": "", "lastTransitionTime": "2026-01-01T00:00:00Z"});
        job["status"] = json!({"phase": "Pending", "conditions": [admitted]});
        job
    };
    let objects = [
        node(
            "busy",
            &format!("{H100} gpu.count=1 mig.strategy=mixed"),
            "mig-3g.40gb=2",
        ),
        pod("a/runs", "busy", "mig-3g.40gb=1"),
        h100("dra", 1, "mixed"),
        slice("dra", &[device("gpu-0", None)]),
        node(
            "changing",
            &format!("{H100} gpu.count=1 mig.strategy=mixed mig.config.state=pending"),
            "gpu=0",
        ),
        h100("idle", 2, "mixed"),
        job("a-named", 2, json!({"mig": "3g.39gb"})),
        job("b-too-many", 9, json!({"fraction": 0.5})),
        job("c-memory", 1, json!({"memory": "12Gi"})),
        job("d-other-card", 1, json!({"mig": "1g.5gb"})),
        with_status("placed", "True", "Placed"),
        with_status("over-quota", "False", "OverQuota"),
        pod("a/waits", "", "mig-1g.10gb=1"),
    ];
    let made = plan("-f -", &objects);
    assert_eq!(
        cards(&made),
        ["idle 0: 1g.10gb@1 1g.20gb@2 3g.40gb@4", "idle 1:"]
    );
    let unplanned = made["unplanned"]
        .as_array()
        .unwrap()
        .iter()
        .map(|it| &it["name"]);
    assert_eq!(
        unplanned.collect::<Vec<_>>(),
        ["b-too-many", "d-other-card"]
    );
    assert!(
        made["notes"].to_string().contains("with GPUs in use: busy"),
        "{made}"
    );
}

#[test]
fn a_node_under_the_single_strategy_gets_one_profile_on_all_cards() {
    let objects = [
        h100("a; reboot", 2, "single"),
        job("a", 1, json!({"mig": "3g.40gb"})),
        job("b", 1, json!({"mig": "2g.20gb"})),
    ];
    let made = plan("-f -", &objects);
    assert_eq!(
        cards(&made),
        [0, 1].map(|card| format!("a; reboot {card}: 3g.40gb@0 3g.40gb@4"))
    );
    assert_eq!(made["unplanned"][0]["name"], "b");
    assert!(
        made["commands"][0]
            .as_str()
            .unwrap()
            .starts_with("kubectl label node 'a; reboot' ")
    );
}

/// The cards of the plan for a dump, and who is left out of it.
fn outcome(objects: &[Value]) -> (Vec<String>, Vec<String>) {
    let made = plan("-f -", objects);
    let unplanned = made["unplanned"].as_array().unwrap().iter();
    let unplanned =
        unplanned.map(|it| format!("{} {}", it["name"].as_str().unwrap(), it["instances"]));
    (cards(&made), unplanned.collect())
}

/// A node on which one `3g.40gb` is in use, with the pod that has it.
fn busy(labels: &str, units: u32) -> [Value; 2] {
    let labels = format!("{H100} gpu.count=1 mig.strategy=mixed {labels}");
    [
        node("busy", &labels, &format!("mig-3g.40gb={units}")),
        pod("a/runs", "busy", "mig-3g.40gb=1"),
    ]
}

#[test]
fn a_free_instance_counts_only_for_a_job_that_could_use_it() {
    let both = "idle 0: 3g.40gb@0 3g.40gb@4";
    for (labels, units, expected) in [
        ("", 2, "idle 0: 3g.40gb@4"),
        ("gpu.product=NVIDIA-A100-SXM4-80GB", 2, both),
        ("mig-3g.40gb.replicas=2", 4, both),
        ("mig.config.state=pending", 2, both),
    ] {
        let pair = job("pair", 2, json!({"mig": "3g.40gb"}));
        let objects = [busy(labels, units), [h100("idle", 1, "mixed"), pair]].concat();
        assert_eq!(outcome(&objects).0, [expected], "{labels}");
    }
}

#[test]
fn a_job_that_cannot_run_takes_no_free_instance_from_another() {
    let half = json!({"mig": "3g.40gb"});
    let jobs = [job("a", 9, half.clone()), job("b", 1, half)];
    let (cards, unplanned) = outcome(&[busy("", 2), jobs].concat());
    assert_eq!((cards.len(), unplanned), (0, vec!["a 9".into()]));
}

#[test]
fn a_younger_job_takes_no_free_instance_that_an_older_one_needs() {
    let half = json!({"mig": "3g.40gb"});
    let jobs = [job("a", 3, half.clone()), job("b", 1, half)];
    let objects = [&busy("", 2)[..], &jobs, &[h100("idle", 1, "mixed")]].concat();
    assert_eq!(outcome(&objects).1, ["b 1"]);
}

#[test]
fn a_pod_gets_its_own_resource_name_and_all_of_it_on_one_node() {
    let waits = |limits| pod("a/p", "", limits);
    let (one, other) = (h100("m", 1, "mixed"), h100("n", 1, "mixed"));
    for (objects, instances) in [
        (vec![h100("n", 1, "single"), waits("mig-3g.40gb=1")], 1),
        (vec![one.clone(), waits("mig-3g.41gb=1")], 1),
        (vec![one.clone(), other.clone(), waits("mig-4g.40gb=2")], 2),
    ] {
        let expected = (vec![], vec![format!("p {instances}")]);
        assert_eq!(outcome(&objects), expected);
    }
    let half = job("j", 1, json!({"mig": "4g.40gb"}));
    let (cards, _) = outcome(&[one, other, half, waits("mig-3g.40gb=1 mig-4g.40gb=1")]);
    assert_eq!(cards, ["m 0: 4g.40gb@0", "n 0: 4g.40gb@0 3g.40gb@4"]);
}

#[test]
fn placeholders_and_deleted_pods_want_nothing() {
    let [mut placeholder, mut deleted] = ["a/p", "a/d"].map(|name| pod(name, "", "mig-3g.40gb=1"));
    placeholder["metadata"]["labels"] = json!({"gpucloud.dev/stands-for": "uid"});
    deleted["metadata"]["deletionTimestamp"] = "2026-01-01T00:00:00Z".into();
    let half = job("j", 1, json!({"mig": "3g.40gb"}));
    let made = outcome(&[h100("n", 1, "mixed"), half, placeholder, deleted]);
    assert_eq!(made, (vec!["n 0: 3g.40gb@4".into()], vec![]));
}

#[test]
fn nodes_that_are_only_partly_known_are_left_alone() {
    let invalid = "gpu.product=NVIDIA-H100-80GB-HBM3-MIG-INVALID gpu.count=0 mig.strategy=single";
    let mut incomplete = slice("dra", &[device("gpu-0", None)]);
    incomplete["spec"]["pool"]["resourceSliceCount"] = 2.into();
    let objects = [
        h100("dra", 1, "mixed"),
        incomplete,
        node("invalid", invalid, ""),
        h100("sound", 1, "single"),
        job("j", 1, json!({"mig": "7g.80gb"})),
    ];
    assert_eq!(outcome(&objects).0, ["sound 0: 7g.80gb@0"]);
}

#[test]
fn the_config_spells_a_profile_as_the_nodes_driver_does() {
    let labels = format!("{H100} gpu.count=1 mig.strategy=mixed");
    let objects = [
        node("n", &labels, "mig-3g.39gb=1"),
        job("j", 2, json!({"mig": "3g.40gb"})),
    ];
    let made = run("mig plan -o json -f -", &dump(&objects)).json(0);
    assert_eq!(cards(&made), ["n 0: 3g.39gb@0 3g.39gb@4"]);
}
