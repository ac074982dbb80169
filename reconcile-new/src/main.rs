//! Makes a new operator from the files in `template/`.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use clap::Parser;
use serde_json::json;

/// Each file's path in the new project, and its text.
const FILES: [(&str, &str); 12] = [
    (".dockerignore", "target\n"),
    (".gitignore", "/target\n"),
    ("Cargo.toml", include_str!("../template/Cargo.toml.in")),
    ("Dockerfile", include_str!("../template/Dockerfile")),
    ("README.md", include_str!("../template/README.md")),
    (
        "deploy/operator.yaml",
        include_str!("../template/operator.yaml"),
    ),
    (
        "deploy/sample.yaml",
        include_str!("../template/sample.yaml"),
    ),
    ("src/api.rs", include_str!("../template/api.rs")),
    ("src/main.rs", include_str!("../template/main.rs")),
    (
        "src/reconciler.rs",
        include_str!("../template/reconciler.rs"),
    ),
    ("src/tests.rs", include_str!("../template/tests.rs")),
    ("src/webhooks.rs", include_str!("../template/webhooks.rs")),
];

/// Makes a new Kubernetes operator, with a CRD, webhooks, tests, a Dockerfile and manifests.
#[derive(Parser)]
#[command(version)]
struct Arguments {
    /// The folder to make, whose name becomes the operator's, such as backup-operator
    folder: PathBuf,

    /// The kind of its resource, such as Backup
    #[arg(long)]
    kind: String,

    /// The resource's API group: a domain of yours, such as storage.example.com
    #[arg(long)]
    group: String,

    /// A checkout of reconcile-core's repository to depend on [default: the one that this program was
    /// built in, and else the published crates]
    #[arg(long, value_name = "FOLDER")]
    framework: Option<PathBuf>,
}

fn main() -> std::process::ExitCode {
    match make(&Arguments::parse()) {
        Ok(()) => std::process::ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("reconcile-new: {error:#}");
            std::process::ExitCode::FAILURE
        }
    }
}

fn make(arguments: &Arguments) -> Result<()> {
    let Arguments {
        folder,
        kind,
        group,
        ..
    } = arguments;
    let absolute = std::path::absolute(folder)?;
    let name = absolute.file_name().unwrap_or_default().to_string_lossy();
    check(&name, kind, group)?;
    let is_taken = fs::read_dir(folder).is_ok_and(|mut entries| entries.next().is_some());
    ensure!(
        !is_taken,
        "{} is not empty; name a new folder",
        folder.display()
    );

    let mut words = vec![
        ("__name__", name.into_owned()),
        ("__Kind__", kind.clone()),
        ("__group__", group.clone()),
    ];
    words.extend(framework_words(arguments.framework.as_deref())?);
    for (path, text) in FILES {
        let text = words.iter().fold(text.to_owned(), |text, (mark, word)| {
            text.replace(mark, word)
        });
        let path = folder.join(path);
        let written = fs::create_dir_all(path.parent().unwrap_or(folder))
            .and_then(|()| fs::write(&path, text));
        written.with_context(|| format!("cannot write {}", path.display()))?;
    }
    println!(
        "Made {}. Run `cargo test` there; its README.md says how to deploy it.",
        folder.display()
    );
    Ok(())
}

fn check(name: &str, kind: &str, group: &str) -> Result<()> {
    let is_label = |text: &str| {
        let is_plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
        let has_plain_ends = text.starts_with(is_plain) && text.ends_with(is_plain);
        has_plain_ends && text.len() <= 63 && text.chars().all(|c| is_plain(c) || c == '-')
    };
    // Its namespace's name is seven letters longer.
    ensure!(
        is_label(name) && name.len() <= 56 && name.starts_with(char::is_alphabetic),
        "{name:?} cannot name an operator; start with a letter, and use up to 56 of a-z, 0-9 and -"
    );
    ensure!(
        kind.starts_with(|c: char| c.is_ascii_uppercase())
            && kind.len() <= 59
            && kind.chars().all(|c| c.is_ascii_alphanumeric()),
        "--kind {kind:?}: write one word in CamelCase, such as Backup"
    );
    let sources = FILES.iter().filter(|(path, _)| path.ends_with(".rs"));
    let code = sources
        .flat_map(|(_, text)| text.lines())
        .filter(|line| !line.trim_start().starts_with("//"));
    let mut words = code.flat_map(|line| line.split(|c: char| !c.is_alphanumeric() && c != '_'));
    ensure!(
        !words.any(|word| word == kind),
        "--kind {kind:?}: the new code has another use for that name; choose a longer one"
    );
    let is_reserved = ["k8s.io", "kubernetes.io"]
        .iter()
        .any(|it| format!(".{group}").ends_with(&format!(".{it}")));
    ensure!(
        group.contains('.') && group.len() <= 150 && group.split('.').all(is_label) && !is_reserved,
        "--group {group:?}: name a domain of your own in lower case, such as storage.example.com"
    );
    Ok(())
}

/// How the manifest names the framework, and how the image's build gets it.
fn framework_words(asked: Option<&Path>) -> Result<[(&'static str, String); 4]> {
    let is_checkout = |folder: &Path| folder.join("reconcile-core/Cargo.toml").is_file();
    if let Some(folder) = asked {
        ensure!(
            is_checkout(folder),
            "--framework {}: it has no reconcile-core; name the repository's top folder",
            folder.display()
        );
    }
    let own = Path::new(env!("CARGO_MANIFEST_DIR"))
        .parent()
        .filter(|it| is_checkout(it));
    let checkout = asked.or(own).map(Path::canonicalize).transpose()?;
    let checkout = checkout.map(|it| it.to_string_lossy().into_owned());
    // TOML and a Dockerfile both read a JSON string.
    let source = |name| match &checkout {
        Some(folder) => format!("path = {}", json!(format!("{folder}/{name}"))),
        None => format!("version = {}", json!(env!("CARGO_PKG_VERSION"))),
    };
    let copy = checkout
        .as_ref()
        .map(|it| format!("COPY --from=framework {}\n", json!([".", it])));
    let context = checkout
        .as_ref()
        .map(|it| format!(" --build-context 'framework={}'", it.replace('\'', r"'\''")));
    Ok([
        ("__core__", source("reconcile-core")),
        ("__testkit__", source("reconcile-testkit")),
        ("__copy_framework__\n", copy.unwrap_or_default()),
        ("__build_context__", context.unwrap_or_default()),
    ])
}
