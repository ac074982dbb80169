//! Runs each file in `tests/scenarios`: plain manifests, whose jobs are submitted in file order.
//!
//! A job carries its answer in an annotation. `test.gpucloud.dev/nodes` lists each rank's node,
//! with `n1*3` for three ranks in a row; `test.gpucloud.dev/waits` gives `Kind: message`.

use std::{collections::BTreeMap, fs, path::Path, time::Duration};

use gpu_scheduler::Gang;
use gpu_types::{GpuJob, manifest};

use crate::build::nodes_of;
use crate::harness::Harness;

/// The jobs whose answer is not the expected one.
fn run(path: &Path) -> Result<Vec<String>, Box<dyn std::error::Error>> {
    let file = path.file_name().unwrap().to_str().unwrap();
    let mut scheduler = Harness::thorough();
    let mut expected = Vec::new();
    for document in manifest::parse(file, &manifest::read_text(path)?)? {
        match document.kind() {
            "Node" => scheduler.set_node(&document.decode()?),
            "Pod" => scheduler.set_pod(&document.decode()?),
            "PersistentVolumeClaim" => scheduler.set_volume_claim(&document.decode()?),
            "PersistentVolume" => scheduler.set_volume(&document.decode()?),
            "StorageClass" => scheduler.set_storage_class(&document.decode()?),
            "CSINode" => scheduler.set_csi_node(&document.decode()?),
            "GpuTopology" => scheduler.set_topology(&document.decode_strict()?),
            _ => {
                let job: GpuJob = document.decode_strict()?;
                let name = job.metadata.name.clone().unwrap();
                scheduler.submit(Gang::from_job(&name, &job, None)?, Duration::ZERO);
                let (_, answer) = job.metadata.annotations.unwrap().pop_first().unwrap();
                expected.push((name, answer));
            }
        }
    }
    assert!(!expected.is_empty(), "{file} has no job");
    let decisions = scheduler.decide(Duration::ZERO);
    let placed = decisions.placed.iter().map(|(id, p)| (&**id, nodes_of(p)));
    let waiting = decisions.waiting.iter();
    let waiting = waiting.map(|(id, reason)| (&**id, format!("{}: {reason}", reason.kind())));
    let found: BTreeMap<_, _> = placed.chain(waiting).collect();
    let wrong = expected
        .iter()
        .filter(|(name, answer)| found[&**name] != *answer);
    let wrong = wrong.map(|(name, answer)| {
        format!(
            "{file}, job {name}\n  expected {answer}\n  found    {}",
            found[&**name]
        )
    });
    Ok(wrong.collect())
}

#[test]
fn every_scenario_gets_its_answer() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/scenarios");
    let files: Vec<_> = fs::read_dir(folder).unwrap().collect();
    assert!(!files.is_empty());
    let wrong = files.into_iter().flat_map(|file| {
        let path = file.unwrap().path();
        run(&path).unwrap_or_else(|error| vec![format!("{}: {error}", path.display())])
    });
    let wrong: Vec<_> = wrong.collect();
    assert!(wrong.is_empty(), "\n{}", wrong.join("\n"));
}
