//! `gpuctl sharing check`.

use super::*;

/// One config to a line, `|`, the one finding's severity, its field, and a part of its message.
const CASES: &str = r#"
sharing: {timeSlicing: {resources: [{name: gpu, replicas: 1}]}} | error replicas 2 or more
sharing: {timeSlicing: {resources: [{name: gpu, replicas: "4"}]}} | error replicas without quotes
sharing: {timeSlicing: {resources: [{name: gpu}]}} | error replicas required
sharing: {timeSlicing: {resources: []}} | error resources must list
sharing: {timeSlicing: {resources: [{name: mig-1g.10gb+me, replicas: 2}]}} | error name mig-1g.10gb.me
sharing: {timeSlicing: {resources: [{name: gpus, replicas: 2}]}} | warning name matches no device
sharing: {timeSlicing: {resources: [{name: gpu, replicas: 2, devices: [0]}]}} | warning devices every card
sharing: {timeSlicing: {resources: [{name: gpu, replicas: 2, rename: x}]}} | warning rename discarded
sharing: {timeSlicing: {resources: [{name: gpu, replicas: 81559}]}} | warning replicas environment
sharing: {timeslicing: {renamebydefault: true, resources: [GPU]}} | warning renamebydefault mean renameByDefault
sharing: {timeSlicing: {resources: [GPU, GPU]}} | warning name twice
sharing: {time-slicing: {resources: [GPU]}} | warning time-slicing mean timeSlicing
sharing: {timeSlicing: {resources: [GPU]}, mps: {resources: [GPU]}} | warning timeSlicing mps is set too
sharing: {mps: {resources: [{name: gpu, replicas: 49}]}} | error replicas at most 48
sharing: {mps: {resources: [{name: mig-1g.5gb, replicas: 2}]}} | error name MPS does not share
sharing: {mps: {failRequestsGreaterThanOne: false, resources: [GPU]}} | warning failRequestsGreaterThanOne 0.20
{flags: {migStrategy: mixed}, sharing: {mps: {resources: [GPU]}}} | error mps migStrategy mixed
{flags: {migStrategy: single}, sharing: {timeSlicing: {resources: [{name: mig-1g.5gb, replicas: 2}]}}} | warning name use mixed
{flags: {migStrategy: Mixed}} | error migStrategy none or single or mixed
{version: v2, flags: {}} | error version use v1
{version: v1, timeSlicing: {}} | warning timeSlicing indentation
mig-configs: {a: [OFF]} | error version required
{version: v1, mig-configs: {a: []}} | error a must list
{version: v1, mig-configs: {a+me: [OFF]}} | warning a+me label
{version: v1, mig-configs: {a: [OFF, {devices: [1], mig-enabled: false}]}} | warning devices same card
ENTRY devices: 0, mig-enabled: false | error devices list of indexes
ENTRY devices: all | error mig-enabled required
ENTRY devices: all, mig-enabled: false, mig-device: {} | error mig-device mean mig-devices
ENTRY devices: all, mig-enabled: false, mig-devices: {1g.5gb: 1} | error mig-devices must be empty
ENTRY devices: all, mig-enabled: true | error mig-devices required
ENTRY devices: all, mig-enabled: false, device-filter: 0x233010DE | error device-filter in quotes
ENTRY devices: all, mig-enabled: false, device-filter: "0x2330" | warning device-filter 10DE
ENTRY ON {1g.5gb.me: 1} | error 1g.5gb.me write 1g.5gb+me
ENTRY ON {1g.5gb+me: 2} | error mig-devices cannot share one A100-40GB
ENTRY ON {3g.20gb: 2, 1g.5gb: 1} | error mig-devices cannot share
ENTRY ON {1g.5gb: 18446744073709551615} | error mig-devices cannot share
ENTRY ON {1g.5gb: 1, 3g.71gb: 1} | error mig-devices no one model
ENTRY ON {1g.10gb: 7}, device-filter: ["0x233010DE", "0x20B010DE"] | error mig-devices one A100-40GB
ENTRY ON {1g.5gb: 7}, device-filter: "0x233010DE:0x16C110DE" | error mig-devices profiles of H100-80GB
ENTRY ON {1g.5gb: 0} | error mig-devices only counts of 0
ENTRY ON {3g.47gb: 2}, device-filter: ["0x232110DE", "0x234210DE"] | warning mig-devices unusual for GH200-96GB
ENTRY ON {}, device-filter: "0x233010DE"}, {ON {}, device-filter: "0x233010DE:0x16C110DE" | warning devices same card
ENTRY ON {3g.39gb: 2} | warning mig-devices unusual
ENTRY ON {1g.999gb: 2} | warning mig-devices not checked
"#;

#[test]
fn each_mistake_gives_one_finding_with_its_field() {
    for case in CASES.trim().lines() {
        let (config, expected) = case.split_once(" | ").unwrap();
        let config = match config.strip_prefix("ENTRY") {
            Some(entry) => format!("{{version: v1, mig-configs: {{a: [{{{entry}}}]}}}}"),
            None => config.into(),
        };
        let config = config
            .replace("GPU", "{name: nvidia.com/gpu, replicas: 4}")
            .replace("OFF", "{devices: all, mig-enabled: false}")
            .replace("ON", "devices: all, mig-enabled: true, mig-devices:");
        let [severity, field, says] = expected.splitn(3, ' ').collect::<Vec<_>>()[..] else {
            panic!("{case}")
        };
        let report = run("sharing check -o json -", &config).json((severity == "error").into());
        let [found] = &report["findings"].as_array().unwrap()[..] else {
            panic!("{case}: {report}")
        };
        let text = |key: &str| found[key].as_str().unwrap();
        assert!(
            text("severity") == severity
                && text("field").ends_with(field)
                && text("message").contains(says),
            "{case}: {found}"
        );
    }
}

#[test]
fn a_finding_in_a_config_map_has_the_line_of_the_file() {
    let map = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: m}\ndata:\n  broken: \"flags: [\"\n  t4.yaml: |\n    version: v1\n\n    sharring: {}\n";
    let ran = run("sharing check -", map);
    assert_eq!(ran.code, Some(1));
    for part in [
        "-:5: error: broken: is not valid YAML",
        "-:9: warning: t4.yaml: sharring: ",
        "1 error, 1 warning\n",
    ] {
        assert!(ran.stdout.contains(part), "{ran:?}");
    }
}

#[test]
fn the_other_config_maps_of_a_namespace_are_passed_over() {
    let maps = [
        ("any", "version: v1\nflags: {}\n"),
        ("entrypoint.sh", "#!/bin/sh\n[ -f ready ] || echo a: b: c\n"),
        ("clients.yaml", "version: v1\nsystemd-services: [nvsm]\n"),
    ];
    let maps = maps
        .map(|(key, text)| json!({"apiVersion": "v1", "kind": "ConfigMap", "data": {key: text}}));
    let ran = run("sharing check --strict -o json -", &dump(&maps));
    assert_eq!(ran.json(0)["configs"].as_array().unwrap().len(), 1);
    assert_eq!(ran.stderr.matches("for neither tool").count(), 2, "{ran:?}");
}

#[test]
fn warnings_fail_only_when_strict_and_a_file_without_a_config_fails() {
    let two = "version: v1\n---\nflags: {}\n";
    assert_eq!(run("sharing check -", two).code, Some(0));
    assert_eq!(run("sharing check --strict -", two).code, Some(1));
    for text in ["", "hello", "apiVersion: v1\nkind: Pod"] {
        run("sharing check -", text).fails_with(&["holds no config"]);
    }
}

#[test]
fn nvidias_own_configs_pass_and_are_understood() {
    for (name, counts, effect) in [
        (
            "device-plugin-mps.yaml",
            &[2][..],
            "nvidia.com/gpu: each device becomes 10 MPS replicas, limited to 1/10 of the memory and 10% of the threads per process",
        ),
        (
            "device-plugin-time-slicing.configmap.yaml",
            &[6, 2],
            "nvidia.com/mig-3g.20gb: each device becomes 3 time-sliced replicas, with no memory limit",
        ),
        (
            "mig-parted-example.yaml",
            &[13],
            "custom-config: card 7: 2 x 1g.5gb, 1 x 2g.10gb, 1 x 3g.20gb (fits A100-40GB)",
        ),
        (
            "mig-parted-gpu-operator-default.configmap.yaml",
            &[94],
            "all-1g.35gb: all cards: 7 x 1g.35gb (fits GB300)",
        ),
    ] {
        let Some(path) = vendor_file(name) else {
            return;
        };
        let report = Ran::new(gpuctl("sharing check --strict -o json").arg(path)).json(0);
        let configs = report["configs"].as_array().unwrap().iter();
        let effects: Vec<_> = configs
            .map(|config| config["effects"].as_array().unwrap())
            .collect();
        assert_eq!(
            effects.iter().map(|all| all.len()).collect::<Vec<_>>(),
            counts,
            "{name}"
        );
        assert!(effects[0].contains(&effect.into()), "{report}");
    }
}
