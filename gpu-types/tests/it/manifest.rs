//! Files as people and tools save them.

use gpu_types::{GpuJob, manifest};

const JOB: &str =
    "apiVersion: gpucloud.dev/v1\nkind: GpuJob\nmetadata:\n  name: train\nspec:\n  image: i\n";

fn kinds(text: &str) -> Vec<String> {
    manifest::parse("f", text)
        .unwrap()
        .iter()
        .map(|document| document.kind().to_owned())
        .collect()
}

fn error(text: &str) -> String {
    let decode = || {
        manifest::parse("f", text)?
            .iter()
            .map(manifest::Document::decode_strict)
            .collect()
    };
    let result: Result<Vec<GpuJob>, manifest::Error> = decode();
    result.unwrap_err().to_string()
}

#[test]
fn documents_and_lists_are_read_in_order() {
    let node = r#"{"apiVersion": "v1", "kind": "Node"}"#;
    assert_eq!(
        kinds(&format!("\u{feff}---\n# none\n---\n{JOB}---\n{node}\n---\n").replace('\n', "\r\n")),
        ["GpuJob", "Node"]
    );
    assert_eq!(kinds(&format!("{node}\n{node}")), ["Node", "Node"]);
    assert_eq!(
        kinds(&format!("apiVersion: v1\nkind: List\nitems:\n- {node}\n")),
        ["Node"]
    );
    assert_eq!(
        kinds(r#"{"apiVersion": "v1", "kind": "PodList", "items": [{}, {}]}"#),
        ["Pod", "Pod"]
    );
    assert!(kinds("").is_empty());
}

#[test]
fn errors_name_the_line_the_object_and_the_field() {
    let one_line =
        r#"{"apiVersion": "gpucloud.dev/v1", "kind": "GpuJob", "metadata": {}, "spec": {}}"#;
    for (text, start) in [
        (
            format!("---\n---\n{JOB}---\n{JOB}  gpu: 2\n"),
            "f:16: GpuJob train: spec.gpu: unknown field",
        ),
        (
            format!("{JOB}  gpus: -1\n"),
            "f:7: GpuJob train: spec.gpus: invalid value: integer `-1`, expected a whole",
        ),
        (
            format!("{JOB}  env:\n  - name: A\n  - name: B\n    value: 1\n"),
            "f:10: GpuJob train: spec.env[1].value: ",
        ),
        (
            format!("{JOB}  template:\n    spec:\n      volume: []\n"),
            "f:9: GpuJob train: spec.template.spec.volume: unknown",
        ),
        (format!("{JOB}  image: j\n"), "f:7: is not valid YAML"),
        (
            format!("{JOB}---\nname: x\n"),
            "f:8: is not a Kubernetes object",
        ),
        (
            format!("{one_line}\n\n{}", one_line.replace("spec", "spek")),
            "f:3: GpuJob: spek: unknown field",
        ),
    ] {
        let error = error(&text);
        assert!(error.starts_with(start), "{error}");
    }
}

#[test]
fn deep_nesting_and_alias_bombs_are_refused() {
    for depth in [100, 100_000] {
        let text = format!(
            r#"{{"apiVersion": "v1", "kind": "X", "a": {}{}}}"#,
            "[".repeat(depth),
            "]".repeat(depth)
        );
        assert!(manifest::parse("f", &text).is_err());
    }
    let levels = (1..12).map(|level| {
        format!(
            "a{level}: &a{level} [{}]\n",
            format!("*a{},", level - 1).repeat(9)
        )
    });
    assert!(
        manifest::parse(
            "f",
            &format!(
                "apiVersion: v1\nkind: X\na0: &a0 x\n{}",
                levels.collect::<String>()
            )
        )
        .is_err()
    );
}

#[test]
fn file_modes_are_octal_as_for_kubectl() {
    let documents = manifest::parse("f", "apiVersion: v1\nkind: X\nmode: 0644\n").unwrap();
    assert_eq!(documents[0].value()["mode"], 0o644);
}

#[test]
fn lines_stay_true_in_lists_after_aliases_and_in_json() {
    let yaml = "apiVersion: v1\nitems:\n- metadata: &shared\n    labels:\n      a.b: c\n    name: a\n\n\
                - metadata: *shared\n  note: |\n    two\n    lines\n  spec:\n    list:\n    - 1\n    -\n      deep: 2\n\
                kind: PodList\n";
    let documents = manifest::parse("f", yaml).unwrap();
    assert_eq!(documents[0].line("metadata.labels.a.b"), Some(5));
    assert_eq!(documents[1].value()["metadata"]["name"], "a");
    let fields = [
        "",
        "metadata.name",
        "note",
        "spec.list[0]",
        "spec.list[1].deep",
        "spec.absent",
    ];
    let lines = fields.map(|field| documents[1].line(field).unwrap());
    assert_eq!(lines, [8, 8, 9, 14, 16, 12]);

    let json = "{\"apiVersion\": \"v1\", \"kind\": \"X\"}\n{\"apiVersion\": \"v1\", \"kind\": \"X\",\n\"a\": [\n1,\n2]}";
    assert_eq!(manifest::parse("f", json).unwrap()[1].line("a[1]"), Some(5));
}

#[test]
fn only_a_list_is_unpacked() {
    let documents = manifest::parse("f", "apiVersion: v1\nitems: [1]\nkind: X\n").unwrap();
    assert_eq!(documents[0].value()["items"][0], 1);
    assert!(
        error("apiVersion: v1\nkind: List\nitems: 1\n")
            .starts_with("f:3: List: items: must be a list")
    );
}

#[test]
fn json_that_cannot_be_built_is_refused_with_the_cause() {
    let start = r#"{"apiVersion": "v1", "kind": "X", "a": "#;
    for (rest, cause) in [
        (
            "[1,\n2".into(),
            "f:2: is not valid YAML or JSON: it ends inside an object",
        ),
        (
            "1e999}".into(),
            "f:1: is not valid JSON: number out of range",
        ),
        (
            format!("{}{}}}", "[".repeat(64), "]".repeat(64)),
            "f:1: an object nests at most 64 levels",
        ),
    ] {
        let error = error(&format!("{start}{rest}"));
        assert!(error.starts_with(cause), "{error}");
    }
}
